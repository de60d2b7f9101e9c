package release

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/link"
)

// A prefix holds, for a library named blur:
//
//	bin/NAME                          each program that is no test
//	include/...                       the tree of its headers
//	lib/libblur.so.1                  the library, under its soname; on Windows, bin/blur.dll
//	lib/libblur.so                    a link to that; on Windows, lib/blur.lib
//	lib/cmake/blur/blurConfig.cmake   and blurConfigVersion.cmake
//	lib/cmake/Blur/BlurConfig.cmake   likewise, if cmake_name is Blur::blur
//	lib/pkgconfig/blur.pc

// An installedFile is a copy of source, a link to linkTo, or else text.
type installedFile struct {
	name       string // from the prefix, with forward slashes
	source     string
	linkTo     string
	text       []byte
	executable bool
}

// layOut lists the files to install, each after those that it refers to. It writes nothing.
func (p *project) layOut(libraries []manifest.Library, variant, prefix string) ([]installedFile, error) {
	var files, descriptions []installedFile
	for _, l := range libraries {
		headers, err := p.headerFiles(l, prefix)
		if err != nil {
			return nil, l.At("headers", err)
		}
		built := p.libraries()[slices.IndexFunc(p.libraries(), func(o link.Output) bool { return o.Name == l.Name })]
		binaries := p.binaryFiles(built, variant)
		described, err := p.packageFiles(l, binaries, len(headers) > 0)
		if err != nil {
			return nil, err
		}
		files = slices.Concat(files, headers, binaries)
		descriptions = append(descriptions, described...)
	}
	for _, built := range p.programs() {
		if p.isShipped(built.Name) {
			name := path.Base(built.Path)
			source := p.shown(path.Join(p.DistDir, variant, name))
			files = append(files, installedFile{name: "bin/" + name, source: source, executable: true})
		}
	}
	return withoutRepeats(append(files, descriptions...))
}

// binaryFiles returns the library itself, and then what linkers take in its place, if anything.
func (p *project) binaryFiles(built link.Output, variant string) []installedFile {
	name := path.Base(cmp.Or(built.SonameFile, built.Path))
	library := installedFile{name: "lib/" + name, source: p.shown(path.Join(p.DistDir, variant, name)), executable: true}
	switch {
	case built.ImportLibrary != "":
		library.name = "bin/" + name
		return []installedFile{library, {name: "lib/" + path.Base(built.ImportLibrary), source: p.shown(built.ImportLibrary)}}
	case built.SonameFile != "":
		return []installedFile{library, {name: "lib/" + path.Base(built.Path), linkTo: name}}
	}
	return []installedFile{library}
}

func (p *project) headerFiles(l manifest.Library, prefix string) (files []installedFile, err error) {
	for _, folder := range l.Headers.Folders {
		if err := p.checkHeaderFolder(p.shown(folder), prefix); err != nil {
			return nil, err
		}
		leavesOut := func(name string) bool { return l.Headers.LeavesOut(folder, strings.TrimPrefix(name, "include/")) }
		tree, err := treeFiles(p.shown(folder), "include", leavesOut, nil)
		if err != nil {
			return nil, err
		}
		files = append(files, tree...)
	}
	if len(files) == 0 && len(l.Headers.Folders) > 0 {
		return nil, fmt.Errorf("%s holds no file to install", p.shown(l.Headers.Folders[0]))
	}
	return files, nil
}

func (p *project) checkHeaderFolder(folder, prefix string) error {
	for _, output := range []string{filepath.Join(prefix, "lib"), p.shown(p.BuildDir), p.shown(p.DistDir)} {
		if safefile.Within(output, folder) {
			return fmt.Errorf("all of %s would be installed, and cuthin writes %s inside it; keep the public headers in a folder of their own", folder, output)
		}
	}
	include := filepath.Join(prefix, "include")
	if safefile.Within(include, folder) {
		return fmt.Errorf("the headers in %s would be installed into their own folder; choose another prefix", folder)
	}
	return nil
}

// treeFiles lists a folder's files under another name. It follows links, whose
// targets may not be installed, and skips names that start with a dot.
func treeFiles(folder, name string, leavesOut func(string) bool, parents []fs.FileInfo) (files []installedFile, err error) {
	self, err := os.Stat(folder)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(parents, func(parent fs.FileInfo) bool { return os.SameFile(parent, self) }) {
		return nil, fmt.Errorf("%s is a link to a folder that holds it; remove the link", folder)
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if strings.HasPrefix(entry.Name(), ".") || leavesOut(path.Join(name, entry.Name())) {
			continue
		}
		file := installedFile{name: path.Join(name, entry.Name()), source: filepath.Join(folder, entry.Name())}
		info, err := os.Stat(file.source)
		switch {
		case err != nil:
			return nil, err
		case info.Mode().IsRegular():
			files = append(files, file)
		case info.IsDir():
			inner, err := treeFiles(file.source, file.name, leavesOut, append(parents, self))
			if err != nil {
				return nil, err
			}
			files = append(files, inner...)
		default:
			return nil, fmt.Errorf("%s is not a regular file; remove it", file.source)
		}
	}
	return files, nil
}

// withoutRepeats lets libraries share a header, but not give one name to two.
func withoutRepeats(all []installedFile) (files []installedFile, err error) {
	sources := map[string]string{}
	for _, f := range all {
		first, repeated := sources[f.name]
		if !repeated {
			sources[f.name] = f.source
			files = append(files, f)
		} else if !sameContents(first, f.source) {
			return nil, fmt.Errorf("%s and %s would both be installed as %s; rename one", first, f.source, f.name)
		}
	}
	return files, nil
}

func sameContents(a, b string) bool {
	sumA, errA := safefile.SumFile(a)
	sumB, errB := safefile.SumFile(b)
	return errA == nil && errB == nil && sumA == sumB
}

// write replaces the file by a rename, so a program that has the old one loaded keeps running.
func (f installedFile) write(ctx context.Context, prefix string) error {
	to := filepath.Join(prefix, filepath.FromSlash(f.name))
	if f.linkTo != "" {
		return steps.LinkFile(f.linkTo, to)
	}
	if f.source == "" {
		return safefile.WriteFile(to, f.text, 0o644)
	}
	source, _, err := safefile.Open(f.source)
	if err != nil {
		return err
	}
	defer source.Close()
	file := safefile.File{Path: to, Mode: 0o644}
	if f.executable {
		file.Mode = 0o755
	}
	return file.WriteFrom(ctx, source)
}
