package zip

import (
	"archive/zip"
	"bytes"
	"hash/crc32"
	"io"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/spool"
)

// The standard library, which the package does not use, is the second opinion.

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got error %v, want one with %q", err, want)
	}
}

type member struct {
	name, text string
	tamper     func(*zip.FileHeader)
}

// zipped deflates all but the shortest texts.
func zipped(t testing.TB, members ...member) []byte {
	t.Helper()
	var out bytes.Buffer
	archive := zip.NewWriter(&out)
	for _, m := range members {
		h := &zip.FileHeader{Name: m.name, CRC32: crc32.ChecksumIEEE([]byte(m.text)), UncompressedSize64: uint64(len(m.text))}
		if len(m.text) > 8 {
			h.Method = zip.Deflate
		}
		stored := ContentOf(h.Method, []byte(m.text)).Stored()
		h.CompressedSize64 = uint64(stored.Size())
		if m.tamper != nil {
			m.tamper(h)
		}
		w, err := archive.CreateRaw(h)
		must(t, err)
		_, err = io.Copy(w, stored)
		must(t, err)
	}
	must(t, archive.Close())
	return out.Bytes()
}

func inflate(w io.Writer, c Content) error {
	r := c.Open()
	defer r.Close()
	_, err := io.Copy(w, r)
	return err
}

// readAll reads an archive, and then each entry.
func readAll(data []byte) (*Archive, error) {
	a, err := Read(bytes.NewReader(data), int64(len(data)))
	for i := 0; err == nil && i < len(a.Entries); i++ {
		err = inflate(io.Discard, a.Entries[i].Content)
	}
	return a, err
}

func newEntry(name string, c Content) Entry { return NewEntry(name, c, false, Time{}) }

func archiveOf(entries ...Entry) *Archive { return &Archive{Entries: entries} }

func written(t testing.TB, a *Archive) []byte {
	t.Helper()
	var out bytes.Buffer
	_, err := a.Plan().Stream(t.Context(), &out)
	must(t, err)
	return out.Bytes()
}

func newSpool(t testing.TB) *spool.Spool {
	t.Helper()
	s, err := spool.New()
	must(t, err)
	t.Cleanup(s.Close)
	return s
}
