package wheel

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/zip"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/splice"
)

// An Archive is a wheel that is ready to be written.
type Archive struct {
	Name Name
	*splice.Plan
	Parts func() []pack.Part
}

// Archive adds RECORD to w and lays the archive out, without reading any member.
// The .dist-info folder comes last, and RECORD last in it.
func (w *Wheel) Archive() *Archive {
	var a zip.Archive
	for _, isInfo := range []bool{false, true} {
		for _, f := range w.Files {
			if strings.HasPrefix(f.Name, w.distInfo+"/") == isInfo {
				a.Entries = append(a.Entries, f.Plain())
			}
		}
	}
	var record bytes.Buffer
	rows := csv.NewWriter(&record) // a bytes.Buffer does not fail
	for _, f := range a.Entries {
		if !f.IsDir() {
			rows.Write([]string{f.Name, f.Hash, strconv.FormatInt(f.Size, 10)})
		}
	}
	self := w.distInfo + "/RECORD"
	rows.Write([]string{self, "", ""})
	rows.Flush()
	a.Entries = append(a.Entries, zip.NewEntry(self, deflateBytes(record.Bytes()), false, w.made))
	return &Archive{Name: w.Name, Plan: a.Plan(), Parts: a.Parts}
}

// Check reads the archive back as a wheel, and every member against RECORD.
func (a *Archive) Check(ctx context.Context) error {
	w, err := Open(a, a.Size(), a.Name.String())
	if err != nil {
		return err
	}
	var members []*pack.Member
	for i := range w.Files {
		members = append(members, w.Files[i].Member(a.Name.String(), i))
	}
	return pack.Each(ctx, members, nil, func(_ context.Context, i int) error {
		r := w.Files[i].Open()
		defer r.Close()
		_, err := io.Copy(io.Discard, r)
		return members[i].Explain(err)
	})
}

// SHA256 returns the archive's hash, as indexes spell it.
func (a *Archive) SHA256(ctx context.Context) (string, error) {
	sum := sha256.New()
	_, err := a.Stream(ctx, sum)
	return fmt.Sprintf("%x", sum.Sum(nil)), err
}

// WriteFile checks and writes a wheel that was made from no other.
func (a *Archive) WriteFile(ctx context.Context, path string) error {
	if err := a.Check(ctx); err != nil {
		return fmt.Errorf("%s failed its check, and was not written: %w", path, err)
	}
	return safefile.File{Path: path}.Write(ctx, func(tmp *os.File) error { return a.Store(ctx, tmp) })
}
