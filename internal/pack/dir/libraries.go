package dir

import (
	"bytes"
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/cuthin/cuthin/internal/binfmt/ar"
	"github.com/cuthin/cuthin/internal/binfmt/pe"
	"github.com/cuthin/cuthin/internal/safefile"
)

var (
	sharedLibraryName = regexp.MustCompile(`(?i)\.(so(\.\d+)*|dll|pyd|node)$`)
	linkInputName     = regexp.MustCompile(`(?i)\.(o|obj|a|lib)$`)
)

// NamesLibrary reports whether a file is named as shared libraries are.
func NamesLibrary(name string) bool { return sharedLibraryName.MatchString(name) }

// NamesLinkInput reports whether a file is named as objects and archives are.
func NamesLinkInput(name string) bool { return linkInputName.MatchString(name) }

// IsBinary reports whether a file that starts with head is one that linkers write or read.
// It rules out what only has such a name, as the linker script libc.so does.
func IsBinary(head []byte) bool {
	return bytes.HasPrefix(head, []byte("\x7fELF")) || pe.IsImage(head) || pe.IsObject(head) || ar.Is(head)
}

// Libraries replaces each folder with the shared libraries in it or, if it has
// none, with its objects, archives and wheels. A file comes once however many
// names it has, or it would clash with itself.
func Libraries(ctx context.Context, args []string) (files []string, err error) {
	var seen Index[bool]
	for _, arg := range args {
		info, err := os.Stat(arg)
		if err != nil {
			return nil, err
		}
		found := []library{{arg, info}}
		if info.IsDir() {
			found, err = librariesIn(ctx, arg)
			if err != nil {
				return nil, err
			}
		}
		for _, file := range found {
			if seen.Add(file.info, true) {
				files = append(files, file.path)
			}
		}
	}
	return files, nil
}

type library struct {
	path string
	info fs.FileInfo
}

func librariesIn(ctx context.Context, folder string) ([]library, error) {
	var shared, others []library
	// The separator makes WalkDir follow the folder if it is a link.
	err := filepath.WalkDir(folder+string(filepath.Separator), func(path string, _ fs.DirEntry, err error) error {
		isWheel := strings.EqualFold(filepath.Ext(path), ".whl")
		if err != nil || !NamesLibrary(path) && !NamesLinkInput(path) && !isWheel {
			return err
		}
		info, err := os.Stat(path)
		switch {
		case err != nil || !info.Mode().IsRegular():
		case !isWheel && !mayBeBinary(path):
		case NamesLibrary(path):
			shared = append(shared, library{path, info})
		default:
			others = append(others, library{path, info})
		}
		return ctx.Err()
	})
	switch {
	case err != nil:
		return nil, err
	case len(shared) > 0:
		return shared, nil
	case len(others) > 0:
		return others, nil
	}
	return nil, fmt.Errorf("%s holds no shared library, DLL, object, archive or wheel; name the files to audit", folder)
}

// mayBeBinary leaves a file that cannot be opened for the audit to report.
func mayBeBinary(path string) bool {
	head := safefile.Head(path, 64)
	return head == nil || IsBinary(head)
}
