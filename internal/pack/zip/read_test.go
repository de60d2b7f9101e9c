package zip

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
)

// sample returns a small archive, in which the first header may be tampered with.
func sample(t testing.TB, tamper func(*zip.FileHeader)) []byte {
	return zipped(t,
		member{"a.py", strings.Repeat("x = 1\n", 100), tamper},
		member{name: "pkg/"},
		member{name: "pkg/é", text: "stored"},
		member{name: "pkg/last.txt", text: "a text that is deflated"})
}

func claims(size uint64) func(*zip.FileHeader) {
	return func(h *zip.FileHeader) { h.UncompressedSize64 = size }
}

func TestDamageIsRefused(t *testing.T) {
	for want, tamper := range map[string]func(*zip.FileHeader){
		"inflates past its stated size of 10 bytes": claims(10),
		"inflates to 600 bytes, not the stated 700": claims(700),
		"the limit for a member is 16 GiB":          claims(1 << 63),
		"is damaged: its CRC":                       func(h *zip.FileHeader) { h.CRC32 = 0 },
		"cannot be inflated":                        func(h *zip.FileHeader) { h.CompressedSize64 -= 6 },
		"shares its bytes with a.py":                func(h *zip.FileHeader) { h.CompressedSize64 += 100 },
		"but the archive ends at":                   func(h *zip.FileHeader) { h.CompressedSize64 = 1 << 20 },
		"a.py: is encrypted":                        func(h *zip.FileHeader) { h.Flags = 1 },
		"a.py: uses compression method 14":          func(h *zip.FileHeader) { h.Method = 14 },
	} {
		_, err := readAll(sample(t, tamper))
		wantError(t, err, want)
	}
	_, err := readAll(bytes.Replace(sample(t, nil), []byte("a.py"), []byte("b.py"), 1))
	wantError(t, err, "its header disagrees with the archive's directory")

	miscounted := sample(t, nil)
	miscounted[len(miscounted)-endSize+8]++
	_, err = readAll(miscounted)
	wantError(t, err, "not a whole ZIP archive")

	// The byte too many is the first of a data descriptor.
	_, err = readAll(sample(t, func(h *zip.FileHeader) {
		h.Flags = flagDescriptor
		h.CompressedSize64++
	}))
	wantError(t, err, "its compressed data ends before")
}

func TestTotalSizeIsLimited(t *testing.T) {
	var members []member
	for i := range maxTotalSize/maxEntrySize + 1 {
		members = append(members, member{fmt.Sprint(i), "x", claims(maxEntrySize)})
	}
	_, err := readAll(zipped(t, members...))
	wantError(t, err, "the limit of 256 GiB in all")
}

func TestTruncatedArchiveIsRefused(t *testing.T) {
	data := sample(t, nil)
	for n := range len(data) {
		_, err := readAll(data[:n])
		wantError(t, err, "not a whole ZIP archive")
	}
}

func TestBombIsNotInflated(t *testing.T) {
	data := zipped(t, member{"bomb", strings.Repeat("\x00", 32<<20), claims(4)})
	a, err := Read(bytes.NewReader(data), int64(len(data)))
	must(t, err)
	var got bytes.Buffer
	wantError(t, inflate(&got, a.Entries[0].Content), "inflates past its stated size")
	if got.Len() > 4 {
		t.Errorf("got %d bytes of a member that states 4", got.Len())
	}
}

// ours lists the names and the contents of an archive's entries.
func ours(t *testing.T, a *Archive) (list []string) {
	for _, e := range a.Entries {
		var text strings.Builder
		must(t, inflate(&text, e.Content))
		list = append(list, e.Name, text.String())
	}
	return list
}

// theirs is like ours, by the standard library.
func theirs(data []byte) (list []string, err error) {
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return nil, err
	}
	for _, f := range archive.File {
		r, err := f.Open()
		if err != nil {
			return nil, err
		}
		text, err := io.ReadAll(r)
		if err != nil {
			return nil, err
		}
		list = append(list, f.Name, string(text))
	}
	return list, nil
}

// What is accepted holds what the standard library finds in it, and still does once it is written again.
func FuzzRead(f *testing.F) {
	var streamed bytes.Buffer // its sizes follow its data
	w := zip.NewWriter(&streamed)
	file, _ := w.Create("a")
	io.WriteString(file, "some text")
	w.SetComment("a comment")
	must(f, w.Close())
	f.Add(streamed.Bytes())
	f.Add(sample(f, nil))
	f.Add(append([]byte("#!/bin/sh\n"), sample(f, nil)...))
	f.Add(zipped(f))
	f.Fuzz(func(t *testing.T, data []byte) {
		a, err := readAll(data)
		if err != nil {
			return
		}
		want := ours(t, a)
		got, refusal := theirs(data)
		if refusal == nil && !slices.Equal(got, want) {
			t.Fatalf("we read %q, and the standard library %q", want, got)
		}

		once := written(t, a)
		if got, err := theirs(once); refusal == nil && !slices.Equal(got, want) {
			t.Fatalf("we wrote %q, and the standard library read %q, %v", want, got, err)
		}
		again, err := readAll(once)
		must(t, err)
		if got := ours(t, again); !slices.Equal(got, want) {
			t.Fatalf("we wrote %q, and read %q", want, got)
		}
		if !bytes.Equal(written(t, again), once) {
			t.Fatal("a second rewrite gave other bytes")
		}
	})
}
