package tar

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"strings"
	"testing"
)

func archiveOf(data []byte) Archive {
	stored := func(context.Context) (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(data)), nil }
	return Archive{Name: "a.tar", Size: int64(len(data)), Stored: stored}
}

// FuzzReader holds the members, as they are passed on, to what archive/tar reads of the whole.
func FuzzReader(f *testing.F) {
	for _, format := range []tar.Format{tar.FormatPAX, tar.FormatGNU} {
		var seed bytes.Buffer
		w := tar.NewWriter(&seed)
		w.WriteHeader(&Header{Name: strings.Repeat("long", 40), Size: 5, Uid: 1 << 30, Format: format})
		io.WriteString(w, "hello")
		w.WriteHeader(&Header{Typeflag: tar.TypeLink, Name: "link", Linkname: strings.Repeat("long", 40), Format: format})
		w.Close()
		f.Add(seed.Bytes())
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if CompressionOf(data) != Plain {
			return
		}
		var passed bytes.Buffer
		r, err := archiveOf(data).Open(t.Context(), nil)
		if err != nil {
			return
		}
		defer r.Close()
		err = r.Each(func(*Entry) error {
			r.Head()
			_, err := passed.ReadFrom(r.Stored())
			return err
		})
		if got, want := listing(passed.Bytes()), listing(data); err == nil && got != want {
			t.Errorf("passed on:\n%q\nwant:\n%q", got, want)
		}
	})
}

func listing(data []byte) string {
	var text strings.Builder
	r := tar.NewReader(bytes.NewReader(data))
	for {
		h, err := r.Next()
		if err != nil {
			return text.String()
		}
		text.WriteString(h.Name + " " + h.Linkname + "\n")
		io.CopyN(&text, r, 1<<16)
	}
}

func TestResizedPastOctal(t *testing.T) {
	const huge = 9 << 30
	for _, sizes := range [][2]int64{{huge, 7}, {7, huge}} {
		raw, _ := Encode(&Header{Name: "a", Size: sizes[0], Format: tar.FormatPAX, PAXRecords: map[string]string{"VENDOR.key": "kept"}})
		r, err := archiveOf(raw).Open(t.Context(), nil)
		if err != nil {
			t.Fatal(err)
		}
		defer r.Close()
		e, err := r.Next()
		if err != nil || e.End != int64(len(raw))+padded(sizes[0]) {
			t.Fatalf("%+v, %v", e, err)
		}
		resized, _ := e.Resized(sizes[1])
		h, err := tar.NewReader(bytes.NewReader(resized)).Next()
		if err != nil || h.Size != sizes[1] || h.PAXRecords["VENDOR.key"] != "kept" {
			t.Errorf("from %d to %d bytes: %+v, %v", sizes[0], sizes[1], h, err)
		}
	}
}
