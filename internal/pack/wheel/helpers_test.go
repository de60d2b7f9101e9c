package wheel

import (
	"archive/zip"
	"bytes"
	"compress/flate"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"slices"
	"strings"
	"testing"
	"time"
)

// The tests write and read archives with the standard library, which the package does not use.

const (
	sampleName = "My.Pkg-1.0-py3-none-linux_x86_64.whl"
	sampleInfo = "My.Pkg-1.0.dist-info/"
	sampleMeta = "Metadata-Version: 2.1\nName: My.Pkg\nVersion: 1.0\nRequires-Python: >=3.9,<4\n\nName: in the description\n"
)

type member struct {
	path, text string
	mode       fs.FileMode
	tamper     func(*zip.FileHeader)
}

// sample returns the members of a small wheel, without RECORD.
func sample(more ...member) []member {
	return append([]member{
		{path: sampleInfo + "METADATA", text: sampleMeta},
		{path: sampleInfo + "WHEEL", text: "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n"},
		{path: "pkg/", mode: fs.ModeDir | 0o755},
		{path: "pkg/__init__.py", text: strings.Repeat("x = 1\n", 100)},
		{path: "pkg/ré, \"sumé\".txt", text: "odd name"},
		{path: "pkg/_vendor/six-1.0.dist-info/METADATA", text: "Name: six\n"},
		{path: "My.Pkg-1.0.data/scripts/tool", text: "#!python\n", mode: 0o755},
	}, more...)
}

func hashOf(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256=" + base64.RawURLEncoding.EncodeToString(sum[:])
}

// recorded returns members and a RECORD that is true of them.
func recorded(members []member) []member {
	var record strings.Builder
	for _, m := range members {
		if !m.mode.IsDir() {
			fmt.Fprintf(&record, "\"%s\",%s,%d\n", strings.ReplaceAll(m.path, `"`, `""`), hashOf(m.text), len(m.text))
		}
	}
	return append(slices.Clone(members), member{path: sampleInfo + "RECORD", text: record.String() + sampleInfo + "RECORD,,\n"})
}

// edited returns members with one of them changed.
func edited(members []member, path string, edit func(*member)) []member {
	members = slices.Clone(members)
	edit(&members[slices.IndexFunc(members, func(m member) bool { return m.path == path })])
	return members
}

func zipped(t testing.TB, members []member) []byte {
	t.Helper()
	var out, stored bytes.Buffer
	archive := zip.NewWriter(&out)
	deflater, _ := flate.NewWriter(nil, flate.BestSpeed)
	for _, m := range members {
		h := &zip.FileHeader{Name: m.path, CRC32: crc32.ChecksumIEEE([]byte(m.text)), UncompressedSize64: uint64(len(m.text))}
		stored.Reset()
		if len(m.text) > 8 {
			h.Method = zip.Deflate
			deflater.Reset(&stored)
			io.WriteString(deflater, m.text)
			deflater.Close()
		} else {
			stored.WriteString(m.text)
		}
		h.CompressedSize64 = uint64(stored.Len())
		//lint:ignore SA1019 CreateRaw ignores Modified.
		h.SetModTime(sampleTime)
		if m.mode == 0 {
			m.mode = 0o644
		}
		h.SetMode(m.mode)
		if m.tamper != nil {
			m.tamper(h)
		}
		w, err := archive.CreateRaw(h)
		if err == nil {
			_, err = w.Write(stored.Bytes())
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if err := archive.Close(); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

var sampleTime = time.Date(2021, 3, 4, 5, 6, 8, 0, time.UTC)

// readAll opens a wheel and reads every member, as the wheel command does.
func readAll(data []byte, name string) (*Wheel, error) {
	w, err := Open(bytes.NewReader(data), int64(len(data)), name)
	if err != nil {
		return nil, err
	}
	for _, f := range w.Files {
		r := f.Open()
		_, err := io.Copy(io.Discard, r)
		r.Close()
		if err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
	}
	return w, nil
}

func open(t testing.TB, name string, members []member) *Wheel {
	t.Helper()
	w, err := readAll(zipped(t, recorded(members)), name)
	if err != nil {
		t.Fatal(err)
	}
	return w
}

func marked(t testing.TB, w *Wheel, style Style, mark string) *Wheel {
	t.Helper()
	out, err := w.Marked(style, mark, Property{"acme", "chip", mark + "_real"})
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// written returns w as a checked archive.
func written(t testing.TB, w *Wheel) []byte {
	t.Helper()
	var out bytes.Buffer
	a := w.Archive()
	_, err := a.Stream(t.Context(), &out)
	if err == nil {
		err = a.Check(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func unzipped(t testing.TB, data []byte) *zip.Reader {
	t.Helper()
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		t.Fatal(err)
	}
	return archive
}

func textOf(t testing.TB, data []byte, path string) string {
	t.Helper()
	text, err := fs.ReadFile(unzipped(t, data), path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}
