package release

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/safefile"
)

const (
	// fatVariant is the folder, and the variant, that holds every GPU's code.
	fatVariant = "fat"

	recordFile = "release.json"
	sumsFile   = "SHA256SUMS"

	// recordFormat rises only with a change that an old reader would misread.
	// New fields do not count.
	recordFormat = 1
)

// A Record is release.json. Its paths lead from its own folder, with
// forward slashes. It holds no time and nothing of the machine that wrote it.
type Record struct {
	Format    int          `json:"format"`
	Target    string       `json:"target"`
	Arch      []string     `json:"arch"`
	CUDA      string       `json:"cuda,omitempty"`
	Libraries []Library    `json:"libraries"`
	Programs  []Executable `json:"programs,omitempty"`
	OpenCL    []Program    `json:"opencl,omitempty"`
}

// A Library is one shared library of a release.
type Library struct {
	Name   string `json:"name"`
	Soname string `json:"soname,omitempty"`
	// Needs are the shared libraries that every variant depends on.
	Needs []string `json:"needs"`
	// ImportLibrary serves every variant of a DLL.
	ImportLibrary string `json:"import_library,omitempty"`
	// Symbols serves every variant of a stripped library.
	Symbols      string    `json:"symbols,omitempty"`
	LoaderC      string    `json:"loader_c"`
	LoaderPython string    `json:"loader_python"`
	Variants     []Variant `json:"variants"` // the fat one, then one per GPU, oldest first
}

// An Executable is one [[program]] of a release.
type Executable struct {
	Name string `json:"name"`
	Test bool   `json:"test,omitempty"`
	// Needs are the shared libraries that every variant depends on.
	Needs []string `json:"needs"`
	// Symbols serves every variant of a stripped program.
	Symbols  string    `json:"symbols,omitempty"`
	Variants []Variant `json:"variants"` // as for a library
}

// A Program is one OpenCL program of a release. It has no fat variant.
type Program struct {
	Name     string    `json:"name"`
	Format   string    `json:"format"`
	Variants []Variant `json:"variants"`
}

// A Variant is one file of a library or a program.
type Variant struct {
	Name   string `json:"name"` // "fat" or "sm_80"
	Path   string `json:"path"`
	Size   int64  `json:"size"`
	SHA256 string `json:"sha256"`
	// DeviceCode is how much of Size is for GPUs.
	DeviceCode int64 `json:"device_code,omitempty"`
	// Serves are the known GPUs that the file's code runs on, read from the file.
	Serves []fatbin.Arch `json:"serves"`
}

// measure fills in the sizes from the variant's file.
func (v *Variant) measure(name string) error {
	file, info, err := safefile.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	v.Size = info.Size()
	if scan.IsLoose(name, scan.Head(file)) {
		v.DeviceCode = v.Size
		return nil
	}
	found, err := scan.Open(file, v.Size)
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	for _, c := range found.Fatbins() {
		v.DeviceCode += c.Size
	}
	return nil
}

// variants returns every variant, of libraries, programs and OpenCL programs alike.
func (r *Record) variants() (all []*Variant) {
	add := func(variants []Variant) {
		for i := range variants {
			all = append(all, &variants[i])
		}
	}
	for _, l := range r.Libraries {
		add(l.Variants)
	}
	for _, e := range r.Programs {
		add(e.Variants)
	}
	for _, p := range r.OpenCL {
		add(p.Variants)
	}
	return all
}

// files returns, sorted, the paths of all that the record describes.
func (r *Record) files() (files []string) {
	for _, v := range r.variants() {
		files = append(files, v.Path)
	}
	for _, l := range r.Libraries {
		files = append(files, l.LoaderC, l.LoaderPython, l.ImportLibrary, l.Symbols)
		for i := 0; l.Soname != "" && i < len(l.Variants); i++ {
			files = append(files, path.Join(l.Variants[i].Name, l.Soname))
		}
	}
	for _, e := range r.Programs {
		files = append(files, e.Symbols)
	}
	slices.Sort(files)
	return slices.DeleteFunc(files, func(file string) bool { return file == "" })
}

// clear makes way for the release. It removes the old record, what only that
// describes, and our files in the folders of other GPUs, lest a user ship old
// code. Anything else in dist is the user's.
func (r *Record) clear(dist string) error {
	root, err := os.OpenRoot(dist) // whatever the old record says, nothing outside goes
	if err != nil {
		return err
	}
	defer root.Close()
	var old Record
	if data, err := root.ReadFile(recordFile); err == nil && (json.Unmarshal(data, &old) != nil || old.Format != recordFormat) {
		old = Record{}
	}
	stale, current := old.files(), r.files()
	folders, _ := fs.Glob(root.FS(), "sm_[0-9]*")
	for _, file := range current {
		for i := 0; strings.HasPrefix(file, "sm_") && path.Dir(file) != "." && i < len(folders); i++ {
			stale = append(stale, path.Join(folders[i], path.Base(file)))
		}
	}
	for _, file := range append(stale, sumsFile, recordFile) {
		if info, err := root.Lstat(file); err != nil || info.IsDir() || slices.Contains(current, path.Clean(file)) {
			continue
		}
		if err := root.Remove(file); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%s: %w", dist, err)
		}
		root.Remove(path.Dir(file)) // only if that left it empty
	}
	return nil
}

// write fills in the sizes and sums from the finished files, then writes
// release.json, and SHA256SUMS in the form that sha256sum -c reads.
func (r *Record) write(dist string) error {
	var lines []byte
	sums := map[string]string{}
	add := func(file string) error {
		sum, err := safefile.SumFile(filepath.Join(dist, file))
		sums[file] = hex.EncodeToString(sum[:])
		lines = fmt.Appendf(lines, "%s  %s\n", sums[file], file)
		return err
	}
	for _, file := range r.files() {
		if err := add(file); err != nil {
			return err
		}
	}
	for _, v := range r.variants() {
		v.SHA256 = sums[v.Path]
		if err := v.measure(filepath.Join(dist, v.Path)); err != nil {
			return err
		}
	}
	text, err := json.MarshalIndent(r, "", "  ")
	if err == nil {
		err = safefile.WriteFile(filepath.Join(dist, recordFile), append(text, '\n'), 0o644)
	}
	if err == nil {
		err = add(recordFile)
	}
	if err != nil {
		return err
	}
	return safefile.WriteFile(filepath.Join(dist, sumsFile), lines, 0o644)
}
