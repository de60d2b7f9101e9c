package blame

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/cubin"
	"github.com/cuthin/cuthin/internal/splice"
)

// maxBare bounds a cubin or PTX outside any fatbin, as package fatbin bounds an entry.
const maxBare = 1 << 30

// A reader opens one entry at a time, in memory that it keeps for the next.
type reader struct {
	code   []byte
	layout cubin.Layout
	probe  probe
}

func (r *reader) read(l *Ledger, from io.ReaderAt, e *Entry, bare bool) error {
	if e.Kind != fatbin.Cubin && e.Kind != fatbin.PTX {
		return nil
	}
	if err := r.load(from, e.Entry, bare); err != nil {
		return err
	}
	if e.Kind == fatbin.PTX {
		r.layout.ReadPTX(r.code)
	} else if err := r.layout.ReadCubin(r.code); err != nil {
		return fmt.Errorf("%v entry at %#x: %w", e.Entry, e.Offset, err)
	}
	if l.compress && !bare && e.Kind == fatbin.Cubin && e.Compression == fatbin.Raw {
		packed, err := e.Recode(from, fatbin.Zstd, "")
		if err != nil {
			return err
		}
		e.compressible = max(e.Size-int64(len(packed)), 0)
	}
	r.divide(l, e)
	return nil
}

func (r *reader) load(from io.ReaderAt, e fatbin.Entry, bare bool) (err error) {
	if !bare {
		r.code, err = e.AppendPayload(r.code[:0], from)
		return err
	}
	if e.Size > maxBare {
		return fmt.Errorf("%v at %#x holds %d bytes of code; cuthin's limit is %d", e, e.Offset, e.Size, maxBare)
	}
	if int64(cap(r.code)) < e.Size {
		r.code = make([]byte, max(int(e.Size), 2*cap(r.code)))
	}
	r.code = r.code[:e.Size]
	return splice.ReadFull(from, r.code, e.Offset)
}

// divide shares out the entry's stored size. The shares are rounded as a running
// total, so they add up exactly.
func (r *reader) divide(l *Ledger, e *Entry) {
	const entryHeader = 64 // at least; the rest of a compressed entry is taken for its payload
	payload := int64(len(r.code))
	if e.Compression != fatbin.Raw {
		payload = e.Size - entryHeader
	}
	costs := r.probe.costs(r.code, &r.layout, e.Compression, payload)

	var exact float64
	var given int64
	share := func(plain *cubin.Sizes) (stored cubin.Sizes) {
		for part, n := range plain {
			exact += float64(float64(n) * costs[part]) // the conversion keeps processors from rounding differently
			stored[part] = min(int64(math.Round(exact)), e.Size) - given
			given += stored[part]
			e.parts[part] += stored[part]
		}
		return stored
	}
	e.uses = make([]use, len(r.layout.Functions))
	for i, f := range r.layout.Functions {
		stored := share(&f.Bytes)
		e.uses[i] = useOf(l.function(f), f, e.Kind)
		e.uses[i].size = stored.Total()
	}
	e.shared = share(&r.layout.Shared)

	header := cubin.Metadata
	if e.Kind == fatbin.PTX {
		header = cubin.PTX
	}
	e.shared[header] += e.Size - given
	e.parts[header] += e.Size - given
}

func useOf(f *function, found cubin.Function, kind fatbin.Kind) use {
	if kind == fatbin.PTX {
		return use{function: f, length: int64(bytes.Count(found.Text, []byte(";")))}
	}
	u := use{function: f, code: int64(len(found.Text))}
	u.length = u.code
	if f.ambiguous {
		u.sum = crc32.ChecksumIEEE(found.Text)
	}
	return u
}
