package conda

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/verify"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/splice"
)

// A placeholder is the folder that a package was built in. An installer writes its own folder over it wherever
// it finds those bytes, so it does that in device code too, unless the code is compressed.

// placeholdersIn returns the placeholder of each file that info/paths.json gives one.
func placeholdersIn(paths []byte) map[string]string {
	var record struct {
		Paths []struct {
			Path        string `json:"_path"`
			Placeholder string `json:"prefix_placeholder"`
		}
	}
	json.Unmarshal(paths, &record) // a damaged record is reported when it is to be updated
	placeholders := map[string]string{}
	for _, listed := range record.Paths {
		placeholders[listed.Path] = listed.Placeholder
	}
	return placeholders
}

var errPlaceholder = errors.New("its device code holds conda's prefix placeholder, and would be installed differently in its new form; " +
	"do not compress or precompile it")

// checkInstalled requires each version of a file to hold the original's device code even after both are installed.
func checkInstalled(ctx context.Context, d *pack.Decision, contents io.ReaderAt, placeholder string) error {
	if placeholder == "" || !d.Changes() {
		return nil
	}
	original, err := asInstalled(ctx, contents, d.Size, placeholder)
	if err != nil {
		return err
	}
	for _, v := range d.Versions {
		if !v.Changed || v.Removed || len(d.Codes) == 0 {
			continue
		}
		thinned, err := asInstalled(ctx, v.Plan, v.Size, placeholder)
		if err != nil {
			return err
		}
		if _, err := verify.Compare(original, thinned, v.Targets); err != nil {
			return errors.Join(errPlaceholder, ctx.Err())
		}
	}
	return nil
}

// asInstalled scans a file in which the first byte of each placeholder is changed.
func asInstalled(ctx context.Context, r io.ReaderAt, size int64, placeholder string) (*scan.File, error) {
	const step = 1 << 20
	r = pack.Interruptible(ctx, r)
	changed := new(splice.Plan)
	buffer := make([]byte, step+len(placeholder)-1)
	for start := int64(0); start < size; start += step {
		window := buffer[:min(int64(len(buffer)), size-start)]
		if err := splice.ReadFull(r, window, start); err != nil {
			return nil, err
		}
		for at := 0; ; at++ {
			found := bytes.Index(window[at:], []byte(placeholder))
			if found < 0 {
				break
			}
			at += found
			changed.Copy(r, changed.Size(), start+int64(at)-changed.Size())
			changed.Bytes([]byte{placeholder[0] ^ 1})
		}
	}
	changed.Copy(r, changed.Size(), size-changed.Size())
	return scan.Open(changed, size)
}
