package wheel

import (
	"bytes"
	"fmt"
	"io"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/zip"
	"github.com/cuthin/cuthin/templates"
)

// A guard is a generated module at the top of a wheel. Each outermost package
// imports it in a new last line, so that docstrings, __future__ imports and line
// numbers stay as they are. It is a plain import, which freezers can follow.

var guardFile = regexp.MustCompile(`^` + templates.GuardPrefix + `\w+\.py$`)

func isGuard(f zip.Entry) bool { return guardFile.MatchString(f.Name) }

func guardLine(file string) string {
	return "import " + strings.TrimSuffix(file, ".py") + "  # noqa"
}

// Guard returns what the wheel's guard says, and the guard's path, which is empty if there is none.
func (w *Wheel) Guard() (guard templates.Guard, file string, err error) {
	i := slices.IndexFunc(w.Files, isGuard)
	if i < 0 {
		return guard, "", nil
	}
	file = w.Files[i].Name
	text, err := readText(w.Files[i])
	if err == nil {
		guard, err = templates.ReadGuard(text)
	}
	if err != nil {
		return guard, "", fmt.Errorf("%s: %w", file, err)
	}
	return guard, file, nil
}

// guardSites returns the source files that are to import a guard, and the modules that have none to put the line in.
func (w *Wheel) guardSites() (sites map[string]bool, unguarded []string) {
	sites = map[string]bool{}
	modules := importable(w)
	for _, name := range slices.Sorted(maps.Keys(modules)) {
		files := modules[name].files
		// A private module is its package's helper, and a .pth file may import it into every process.
		if strings.HasPrefix(path.Base(name), "_") && !strings.Contains(files[0].Name, "/__init__.") {
			continue
		}
		isSource := func(f zip.Entry) bool { return path.Ext(f.Name) == ".py" && f.Size < pack.MaxText/2 }
		isPreferred := func(f zip.Entry) bool { return path.Ext(f.Name) == ".so" || path.Ext(f.Name) == ".pyd" }
		for _, f := range files {
			if isSource(f) {
				sites[f.Name] = true
			}
		}
		if !slices.ContainsFunc(files, isSource) || slices.ContainsFunc(files, isPreferred) {
			unguarded = append(unguarded, strings.ReplaceAll(name, "/", "."))
		}
	}
	return sites, unguarded
}

// Unguardable names the modules whose import cannot run a guard, since Python takes no source file for them.
// some reports whether there is any other.
func (w *Wheel) Unguardable() (modules []string, some bool) {
	sites, modules := w.guardSites()
	return modules, len(sites) > 0
}

var cachedSource = regexp.MustCompile(`^(.*/)?__pycache__/([^/.]+)\.[^/]+\.pyc$`)

// sourceOf returns the file that a cached .pyc was compiled from, or "" for any other file.
func sourceOf(name string) string {
	m := cachedSource.FindStringSubmatch(name)
	if m == nil {
		return ""
	}
	return m[1] + m[2] + ".py"
}

// Guarded returns w with a guard, which takes the place of any that it has.
func (w *Wheel) Guarded(guard templates.Guard) (*Wheel, error) {
	text, err := guard.Python()
	if err != nil {
		return nil, err
	}
	out := w.clone()
	if i := slices.IndexFunc(out.Files, isGuard); i >= 0 {
		out.Files[i].Content = deflateBytes(text)
		return out, nil
	}
	file := templates.GuardModule(guard.Project) + ".py"
	sites, _ := w.guardSites()
	for i, f := range out.Files {
		if !sites[f.Name] {
			continue
		}
		source, err := readText(f)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		out.Files[i].Content = deflateBytes(withLastLine(source, guardLine(file)))
	}
	// Python may take a shipped .pyc without a look at its source.
	out.Files = slices.DeleteFunc(out.Files, func(f zip.Entry) bool { return sites[sourceOf(f.Name)] })
	out.Files = append(out.Files, zip.NewEntry(file, deflateBytes(text), false, w.made))
	return out, nil
}

// withLastLine adds a line to Python source, with the line ending that it uses.
func withLastLine(source []byte, line string) []byte {
	ending := "\n"
	if bytes.Contains(source, []byte("\r\n")) {
		ending = "\r\n"
	}
	if len(source) > 0 && !bytes.HasSuffix(source, []byte("\n")) {
		source = append(source, ending...)
	}
	return append(source, line+ending...)
}

// readText returns all of a small file.
func readText(f zip.Entry) ([]byte, error) {
	if f.Size > pack.MaxText {
		return nil, fmt.Errorf("claims to inflate to %d bytes, and the limit for metadata is %d MiB", f.Size, pack.MaxText>>20)
	}
	r := f.Open()
	defer r.Close()
	return io.ReadAll(r)
}
