package wheel

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"html/template"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/gofrs/flock"

	"github.com/cuthin/cuthin/internal/safefile"
)

// A static index (PEP 503) is a folder that any web server can serve:
//
//	index.html                 a link to each project
//	blur/index.html            a link to each file, with its hash
//	blur/blur-1.0-....whl
//	blur/blur-1.0-....whl.metadata    lets a resolver skip the download (PEP 658)
//
// The pages are made from the files that lie there, so an index grows over many runs.
// A wheel that lies there never changes, since lock files and caches hold its hash.
const indexPage = "index.html"

var pageTemplate = template.Must(template.New("").Parse(`<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="pypi:repository-version" content="1.0">
<title>{{.Title}}</title>
</head>
<body>
{{range .Links}}<a href="{{.URL}}"
{{- with .Python}} data-requires-python="{{.}}"{{end}}
{{- with .Metadata}} data-core-metadata="{{.}}"{{end}}>{{.Text}}</a><br>
{{end}}</body>
</html>
`))

type link struct {
	Text, URL        string
	Python, Metadata string
}

// AddToIndex copies wheels into the index at dir, which it creates if need be, and brings its pages up to date.
// It adds none if one would replace other bytes.
func AddToIndex(ctx context.Context, dir string, wheels ...string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	// Jobs for different Python versions may share an index.
	lock := flock.New(filepath.Join(dir, ".lock"))
	if _, err := lock.TryLockContext(ctx, 20*time.Millisecond); err != nil {
		return fmt.Errorf("locking the index %s: %w", dir, err)
	}
	defer lock.Unlock()

	projects := map[string]bool{}
	copies := map[string]string{} // by destination
	for _, src := range wheels {
		name, err := ParseName(filepath.Base(src))
		if err != nil {
			return fmt.Errorf("%s: %w", src, err)
		}
		dst := filepath.Join(dir, name.Project, filepath.Base(src))
		there, err := isPublished(dst, func() ([sha256.Size]byte, error) { return safefile.SumFile(src) })
		if err != nil {
			return err
		}
		if !there {
			copies[dst] = src
		}
		projects[name.Project] = true
	}
	for dst, src := range copies {
		// An index is for serving, whatever the wheel's own mode.
		if err := cmp.Or(safefile.CopyFile(ctx, src, dst), os.Chmod(dst, 0o644)); err != nil {
			return err
		}
	}
	for project := range projects {
		if err := writeProjectPage(filepath.Join(dir, project)); err != nil {
			return err
		}
	}
	return writeRootPage(dir)
}

// CheckIndex returns the error that [AddToIndex] would, if the index at dir has another wheel of the archive's name.
func (a *Archive) CheckIndex(ctx context.Context, dir string) error {
	_, err := isPublished(filepath.Join(dir, a.Name.Project, a.Name.String()), func() ([sha256.Size]byte, error) {
		sum := sha256.New()
		_, err := a.Stream(ctx, sum)
		return [sha256.Size]byte(sum.Sum(nil)), err
	})
	return err
}

// isPublished reports whether a wheel is at path. It is an error if that is not the new one.
func isPublished(path string, sumNew func() ([sha256.Size]byte, error)) (bool, error) {
	old, err := safefile.SumFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	sum, err := sumNew()
	if err == nil && sum != old {
		err = fmt.Errorf("%s is already in the index with other contents, and replacing it would break every pinned hash; "+
			"raise the version or choose another index, or if nobody has fetched this version, delete its wheels from the index", path)
	}
	return true, err
}

func writeProjectPage(dir string) error {
	var links []link
	var wheels []*Wheel
	err := eachWheel(dir, func(Name) bool { return true }, func(w *Wheel, file *os.File) error {
		name := filepath.Base(file.Name())
		l, err := linkTo(name, file)
		if err != nil {
			return err
		}
		l.Python = w.metadata.get("Requires-Python")
		l.Metadata = fmt.Sprintf("sha256=%x", sha256.Sum256([]byte(w.metadata)))
		links, wheels = append(links, l), append(wheels, w)
		return safefile.WriteFile(file.Name()+".metadata", []byte(w.metadata), 0o644)
	})
	if err != nil {
		return err
	}
	lists, err := writeVariantLists(dir, wheels)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(lists)) {
		l, err := linkTo(name, bytes.NewReader(lists[name]))
		if err != nil {
			return err
		}
		links = append(links, l)
	}
	return writePage(dir, "Links for "+filepath.Base(dir), links)
}

func linkTo(name string, contents io.Reader) (link, error) {
	sum := sha256.New()
	if _, err := io.Copy(sum, contents); err != nil {
		return link{}, err
	}
	// Some object stores read a bare "+" in a path as a space.
	return link{Text: name, URL: fmt.Sprintf("%s#sha256=%x", url.QueryEscape(name), sum.Sum(nil))}, nil
}

func writeRootPage(dir string) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	var links []link
	for _, entry := range entries {
		if _, err := os.Stat(filepath.Join(dir, entry.Name(), indexPage)); err == nil {
			links = append(links, link{Text: entry.Name(), URL: url.PathEscape(entry.Name()) + "/"})
		}
	}
	return writePage(dir, "Simple index", links)
}

func writePage(dir, title string, links []link) error {
	var page bytes.Buffer
	if err := pageTemplate.Execute(&page, map[string]any{"Title": title, "Links": links}); err != nil {
		return err
	}
	return safefile.WriteFile(filepath.Join(dir, indexPage), page.Bytes(), 0o644)
}

// WriteVariantList writes, in dir, the file by which an index lists the
// variant wheels there that are of the same release as name. It returns its path.
func WriteVariantList(dir string, name Name) (string, error) {
	var wheels []*Wheel
	sameRelease := func(n Name) bool { return n.Label != "" && n.stem() == name.stem() }
	err := eachWheel(dir, sameRelease, func(w *Wheel, _ *os.File) error {
		wheels = append(wheels, w)
		return nil
	})
	if err == nil {
		_, err = writeVariantLists(dir, wheels)
	}
	return filepath.Join(dir, name.variantList()), err
}

// CheckVariantLists returns the error that listing the variants in dir would, once it holds the archives too.
func CheckVariantLists(dir string, archives []*Archive) error {
	var added, kept []*Wheel
	for _, a := range archives {
		w, err := Open(a, a.Size(), a.Name.String())
		if err != nil {
			return fmt.Errorf("%s: %w", a.Name, err)
		}
		added = append(added, w)
	}
	staysBeside := func(n Name) bool {
		sameRelease := slices.ContainsFunc(archives, func(a *Archive) bool { return a.Name.stem() == n.stem() })
		replaced := slices.ContainsFunc(archives, func(a *Archive) bool { return a.Name == n })
		return n.Label != "" && sameRelease && !replaced
	}
	err := eachWheel(dir, staysBeside, func(w *Wheel, _ *os.File) error {
		kept = append(kept, w)
		return nil
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if _, err := variantLists(append(added, kept...)); err != nil {
		return fmt.Errorf("%s: %w", dir, err)
	}
	return nil
}

func writeVariantLists(dir string, wheels []*Wheel) (map[string][]byte, error) {
	lists, err := variantLists(wheels)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", dir, err)
	}
	for name, data := range lists {
		if err := safefile.WriteFile(filepath.Join(dir, name), data, 0o644); err != nil {
			return nil, err
		}
	}
	return lists, nil
}

// eachWheel opens the wanted wheels in dir, in the order of their names.
func eachWheel(dir string, want func(Name) bool, visit func(*Wheel, *os.File) error) error {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if name, err := ParseName(entry.Name()); err != nil || !want(name) {
			continue
		}
		file, info, err := safefile.Open(filepath.Join(dir, entry.Name()))
		if err != nil {
			return err
		}
		w, err := Open(file, info.Size(), entry.Name())
		if err == nil {
			w.Files, w.archive = nil, nil // they are not needed, and die with the file
			err = visit(w, file)
		} else {
			err = fmt.Errorf("%s: %w", file.Name(), err)
		}
		file.Close()
		if err != nil {
			return err
		}
	}
	return nil
}
