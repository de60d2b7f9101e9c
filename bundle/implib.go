package bundle

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/symbols"
)

// An importLibrary is one to be put beside a thinned DLL.
type importLibrary struct {
	path string
	data []byte
	old  fs.FileInfo // set if path is the library that data was made from
}

// importLibraries checks the job's import library against the DLL, and returns
// one for each output. It keeps its name, unless the DLL gets a new one.
func (r *run) importLibraries() (libs []importLibrary, _ error) {
	if r.opts.ImportLibrary == "" {
		return nil, nil
	}
	input, _ := os.Lstat(r.opts.ImportLibrary) // reading it reports any fault
	for _, o := range r.drafts {
		dll, name := filepath.Base(o.Path), filepath.Base(r.opts.ImportLibrary)
		if r.opts.InPlace {
			dll = filepath.Base(r.in.Path)
		}
		data, err := matchingImportLibrary(r.in.Path, r.opts.ImportLibrary, dll)
		if err != nil {
			return nil, err
		}
		if dll != filepath.Base(r.in.Path) {
			name = strings.TrimSuffix(dll, filepath.Ext(dll)) + filepath.Ext(name)
		}
		lib := importLibrary{path: filepath.Join(filepath.Dir(o.Path), name), data: data}
		if info, err := os.Lstat(lib.path); err == nil && os.SameFile(info, input) {
			lib.old = input
		}
		changesInput := safefile.SamePlace(lib.path, r.opts.ImportLibrary) && !lib.present() && !r.opts.InPlace
		if changesInput || lib.path == filepath.Clean(o.Path) || safefile.SamePlace(lib.path, r.in.Path) {
			return nil, pack.Usagef("the import library for %s would overwrite %s; choose another output", o.Path, lib.path)
		}
		libs = append(libs, lib)
	}
	return libs, nil
}

// matchingImportLibrary checks that lib is the import library of dll, and
// returns one for a copy of that DLL whose file name is outputName.
func matchingImportLibrary(dll, lib, outputName string) ([]byte, error) {
	exported, err := symbols.ReadFile(dll)
	if err != nil {
		return nil, err
	}
	if exported.Format != symbols.PE {
		return nil, fmt.Errorf("%s is not a DLL, so it has no import library; name none", dll)
	}
	promised, err := symbols.ReadFile(lib)
	if err != nil {
		return nil, err
	}
	remedy := "write a new one with cuthin symbols implib"
	if promised.Format != symbols.ImportLibrary {
		return nil, fmt.Errorf("%s (%s) is not an import library; %s", lib, promised.Format, remedy)
	}
	faults := slices.DeleteFunc(symbols.Diff(promised, exported), func(d symbols.Difference) bool { return !d.Breaks })
	if len(faults) > 0 {
		return nil, fmt.Errorf("%s does not match %s in %s, such as %s; list them with cuthin symbols diff, or %s",
			lib, dll, phrase.Count(len(faults), "place"), phrase.Name(faults[0].String()), remedy)
	}
	data, err := os.ReadFile(lib)
	if err != nil || strings.EqualFold(outputName, exported.Library) {
		return data, err
	}
	if data, err = symbols.Retarget(bytes.NewReader(data), int64(len(data)), outputName); err != nil {
		return nil, fmt.Errorf("%s: %w", lib, err)
	}
	return data, nil
}

func (lib importLibrary) present() bool {
	return bytes.Equal(safefile.Head(lib.path, len(lib.data)+1), lib.data)
}

func (lib importLibrary) write(ctx context.Context) error {
	if lib.present() {
		return nil
	}
	return safefile.File{Path: lib.path, Replaces: lib.old}.WriteFrom(ctx, bytes.NewReader(lib.data))
}
