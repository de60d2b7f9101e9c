// Package installed keeps package managers' records true of files that were rewritten.
//
// pip and uv keep NAME.dist-info/RECORD, and conda keeps conda-meta/NAME.json.
// Both list paths that start from the folder above the record's own.
package installed

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/cuthin/cuthin/internal/splice"
	"github.com/cuthin/cuthin/internal/wheel"
)

const condaFolder = "conda-meta"

// IsRecord reports whether path, which must include the file's folder, is named as a record is.
func IsRecord(path string) bool {
	folder, name := filepath.Base(filepath.Dir(path)), filepath.Base(path)
	return name == "RECORD" && strings.HasSuffix(folder, ".dist-info") || folder == condaFolder && strings.HasSuffix(name, ".json")
}

// MarksCache reports whether path is named as the file by which conda knows a package cache.
func MarksCache(path string) bool {
	return filepath.Base(path) == "urls.txt" && filepath.Base(filepath.Dir(path)) == "pkgs"
}

// Around returns the records of the packages installed in dir or in any folder above it.
func Around(dir string) (records []string) {
	for {
		folders, _ := os.ReadDir(dir)
		for _, folder := range folders {
			if folder.Name() != condaFolder && !strings.HasSuffix(folder.Name(), ".dist-info") {
				continue
			}
			files, _ := os.ReadDir(filepath.Join(dir, folder.Name()))
			for _, file := range files {
				if path := filepath.Join(dir, folder.Name(), file.Name()); file.Type().IsRegular() && IsRecord(path) {
					records = append(records, path)
				}
			}
		}
		if dir == filepath.Dir(dir) {
			return records
		}
		dir = filepath.Dir(dir)
	}
}

// Files are the files whose entries are to be made true. They are known by
// identity, so a record may name one through a link. Each is hashed at most
// once, and only if a record lists it.
type Files []file

type file struct {
	info fs.FileInfo
	sum  func() ([sha256.Size]byte, error)
}

// Stat returns those of the named files that exist.
func Stat(paths ...string) (files Files) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			files = append(files, file{info, sync.OnceValues(func() ([sha256.Size]byte, error) { return splice.SumFile(path) })})
		}
	}
	return files
}

// find returns the file that a record lists as name, if it is one of these.
func (files Files) find(record, name string) *file {
	if name = filepath.FromSlash(name); !filepath.IsAbs(name) {
		name = filepath.Join(filepath.Dir(record), "..", name)
	}
	if info, err := os.Stat(name); err == nil {
		if i := slices.IndexFunc(files, func(f file) bool { return f.info.Size() == info.Size() && os.SameFile(f.info, info) }); i >= 0 {
			return &files[i]
		}
	}
	return nil
}

// Mend returns what the record at path must become to be true of the files, or
// nil if it is already. It writes nothing.
func (files Files) Mend(path string) ([]byte, error) {
	old, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	mend := files.mendConda
	if filepath.Base(path) == "RECORD" {
		mend = files.mendPython
	}
	mended, err := mend(path, old)
	// Another package's damaged record is no business of ours.
	if err != nil && slices.ContainsFunc(files, func(f file) bool { return bytes.Contains(old, []byte(f.info.Name())) }) {
		return nil, fmt.Errorf("cannot update %s: %w; reinstall its package", path, err)
	}
	return mended, nil
}

func (files Files) mendPython(path string, data []byte) ([]byte, error) {
	record, err := wheel.ParseRecord(data)
	if err != nil {
		return nil, err
	}
	changed := false
	for _, old := range slices.Clone(record.Rows()) {
		f := files.find(path, old.Path)
		if f == nil {
			continue
		}
		row := old
		if row.Size >= 0 {
			row.Size = f.info.Size()
		}
		if row.Hash != "" {
			sum, err := f.sum()
			if err != nil {
				return nil, err
			}
			row.Hash = wheel.FormatHash("sha256", sum[:])
		}
		record.Set(row)
		changed = changed || row != old
	}
	if !changed {
		return nil, nil
	}
	return record.Bytes(), nil
}

// mendConda sets sha256_in_prefix, which is what conda doctor checks. An entry's
// sha256 and size_in_bytes describe the file in the package, and so stay. Only
// the digits change, since the file has fields that we do not know.
func (files Files) mendConda(path string, data []byte) ([]byte, error) {
	var record struct {
		PathsData struct{ Paths []json.RawMessage } `json:"paths_data"`
	}
	if err := json.Unmarshal(data, &record); err != nil {
		return nil, err
	}
	var mended []byte
	for _, raw := range record.PathsData.Paths {
		var entry struct {
			Path string `json:"_path"`
			Sum  string `json:"sha256_in_prefix"`
		}
		if err := json.Unmarshal(raw, &entry); err != nil {
			return nil, err
		}
		f := files.find(path, entry.Path)
		if f == nil || entry.Sum == "" {
			continue
		}
		sum, err := f.sum()
		if err != nil {
			return nil, err
		}
		if digits := hex.EncodeToString(sum[:]); digits != entry.Sum {
			_, value, _ := bytes.Cut(raw, []byte(`"sha256_in_prefix"`))
			fresh := slices.Concat(raw[:len(raw)-len(value)], bytes.Replace(value, []byte(entry.Sum), []byte(digits), 1))
			data = bytes.Replace(data, raw, fresh, 1)
			mended = data
		}
	}
	return mended, nil
}
