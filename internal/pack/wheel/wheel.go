// Package wheel handles Python's wheel format.
//
// A wheel is a ZIP archive that states its project and version in four places,
// which installers expect to agree:
//
//	blur-1.0-py3-none-manylinux_2_28_x86_64.whl
//	├── blur/...                 installed as it lies
//	├── blur-1.0.data/...        optional: scripts, headers and data, installed elsewhere
//	└── blur-1.0.dist-info/
//	    ├── METADATA             Name, Version and requirements
//	    ├── WHEEL                the format's version, and the tags again
//	    ├── RECORD               a hash of every other file
//	    └── RECORD.jws, .p7s     optional signatures of RECORD
package wheel

import (
	"context"
	"crypto/sha256"
	"io"
	"slices"
	"time"

	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/pack/zip"
	"github.com/cuthin/cuthin/internal/spool"
)

// A Wheel is the contents of a wheel, read by [Open] or made by [Pack].
// Its methods return changed copies.
type Wheel struct {
	Name  Name
	Files []zip.Entry // in archive order, each with its hash, and without RECORD and its signatures

	// Signatures are the paths of the input's signatures. They sign the old
	// RECORD, so they are never written.
	Signatures []string

	distInfo string // the folder's name
	metadata headers
	variants *variants    // nil unless Name.Label is set
	made     zip.Time     // for the files that we generate
	archive  *zip.Archive // that it was read from
}

// Deflate compresses all of r for a wheel.
func Deflate(ctx context.Context, s *spool.Spool, r io.Reader) (zip.Content, error) {
	sum := sha256.New()
	content, err := zip.NewContent(ctx, s, zip.Deflate, io.TeeReader(r, sum))
	content.Hash = records.Spell("sha256", sum.Sum(nil))
	return content, err
}

// deflateBytes is [Deflate] for a small file in memory.
func deflateBytes(data []byte) zip.Content {
	content := zip.ContentOf(zip.Deflate, data)
	content.Hash = records.HashOf(data)
	return content
}

// Replace returns w with new contents for the small files of the given names.
func (w *Wheel) Replace(texts map[string][]byte) *Wheel {
	out := w.clone()
	for i, f := range out.Files {
		if text, ok := texts[f.Name]; ok {
			out.Files[i].Content = deflateBytes(text)
		}
	}
	return out
}

// Dated returns w with every member's time set to t, unless that is zero.
func (w *Wheel) Dated(t time.Time) *Wheel {
	if t.IsZero() {
		return w
	}
	out := w.clone()
	out.made = zip.TimeOf(t)
	for i := range out.Files {
		out.Files[i].Modified = out.made
	}
	return out
}

func (w *Wheel) clone() *Wheel {
	out := *w
	out.Files = slices.Clone(w.Files)
	return &out
}

// put sets the contents of a file in the .dist-info folder, and adds the file if need be.
func (w *Wheel) put(name string, data []byte) {
	f := zip.NewEntry(w.distInfo+"/"+name, deflateBytes(data), false, w.made)
	i := w.find(f.Name)
	if i >= 0 {
		w.Files[i].Content = f.Content
		return
	}
	w.Files = append(w.Files, f)
}

func (w *Wheel) find(path string) int {
	return slices.IndexFunc(w.Files, func(f zip.Entry) bool { return f.Name == path })
}
