package wheel

import (
	"archive/tar"
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/gzip"

	"github.com/cuthin/cuthin/internal/safefile"
)

// An sdist is a project's sources, from which an installer builds a wheel (PEP 625 and 643):
//
//	blur-1.0.tar.gz
//	└── blur-1.0/
//	    ├── PKG-INFO         as a wheel's METADATA
//	    ├── pyproject.toml
//	    └── ...

// SourceMetadataName is the file that describes an sdist.
const SourceMetadataName = "PKG-INFO"

// VersionIn returns the version that the text of a PKG-INFO gives, or "" if it is not that project's.
func VersionIn(metadata, project string) string {
	project, _ = NormalizeProject(project)
	if !(Name{Project: project}).isProject(headers(metadata).get("Name")) {
		return ""
	}
	return headers(metadata).get("Version")
}

// WriteSdist packs files, whose paths lead from root, into an sdist in the folder out, and returns its path.
// Its members belong to nobody, and have the date given, or else one in 1980.
func WriteSdist(ctx context.Context, p Project, root string, files []string, date time.Time, out string) (string, error) {
	if err := p.Check(); err != nil {
		return "", err
	}
	project, _ := NormalizeProject(p.Name)
	p.Version, _ = NormalizeVersion(p.Version)
	stem := Name{Project: project, Version: p.Version}.stem()
	// The build adds the requirements of the binaries.
	metadata := string(p.metadata(field{"Dynamic", "Requires-Dist"}))
	date = cmp.Or(date, time.Date(1980, time.January, 2, 0, 0, 0, 0, time.UTC))

	path := filepath.Join(out, stem+".tar.gz")
	return path, safefile.File{Path: path}.Write(ctx, func(tmp *os.File) error {
		compressed := gzip.NewWriter(tmp)
		archive := tar.NewWriter(compressed)
		add := func(name string, mode, size int64, content io.Reader) error {
			err := archive.WriteHeader(&tar.Header{Name: stem + "/" + name, Mode: mode, Size: size, ModTime: date, Format: tar.FormatPAX})
			if err == nil {
				_, err = io.Copy(archive, content)
			}
			return cmp.Or(err, ctx.Err())
		}
		if err := add(SourceMetadataName, 0o644, int64(len(metadata)), strings.NewReader(metadata)); err != nil {
			return err
		}
		for _, name := range files {
			file, info, err := safefile.Open(filepath.Join(root, name))
			if err != nil {
				return err
			}
			mode := int64(0o644)
			if info.Mode()&0o100 != 0 {
				mode = 0o755
			}
			if err := cmp.Or(add(name, mode, info.Size(), file), file.Close()); err != nil {
				return err
			}
		}
		return cmp.Or(archive.Close(), compressed.Close())
	})
}
