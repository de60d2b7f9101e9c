package zip

import (
	"bufio"
	"fmt"
	"hash"
	"hash/crc32"
	"io"
	"strings"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/phrase"
)

// Open returns a reader of the inflated bytes. It fails as soon as they outrun their
// stated size, and returns io.EOF only if their size, their CRC and their hash were all right.
func (c Content) Open() io.ReadCloser {
	r := &reader{content: c, inflater: inflaters.Get().(*inflater)}
	r.buffer.Reset(c.Stored())
	r.source = r.buffer
	if c.Method == Deflate {
		r.err = r.flate.(flate.Resetter).Reset(r.buffer, nil)
		r.source = r.flate
	}
	if algorithm, _, found := strings.Cut(c.Hash, "="); found {
		r.hash = records.Algorithms[algorithm]()
		r.algorithm = algorithm
	}
	return r
}

// An inflater is the memory that reading an entry needs. An archive has thousands of entries.
type inflater struct {
	buffer *bufio.Reader
	flate  io.Reader
}

var inflaters = sync.Pool{New: func() any {
	buffer := bufio.NewReaderSize(nil, 64<<10)
	return &inflater{buffer, flate.NewReader(buffer)}
}}

type reader struct {
	*inflater
	content   Content
	source    io.Reader
	size      int64
	crc       uint32
	algorithm string
	hash      hash.Hash
	err       error
}

func (r *reader) Read(p []byte) (int, error) {
	if r.err != nil {
		return 0, r.err
	}
	n, err := r.source.Read(p)
	r.size += int64(n)
	if r.size > r.content.Size {
		r.err = fmt.Errorf("is damaged: it inflates past its stated size of %d bytes; %s", r.content.Size, getAgain)
		return 0, r.err
	}
	r.crc = crc32.Update(r.crc, crc32.IEEETable, p[:n])
	if r.hash != nil {
		r.hash.Write(p[:n])
	}
	if err == io.EOF {
		r.err = r.finish()
	} else if err != nil {
		r.err = fmt.Errorf("is damaged: it cannot be inflated (%v); %s", err, getAgain)
	}
	return n, r.err
}

// finish returns io.EOF if what was read is what was promised.
func (r *reader) finish() error {
	c := r.content
	if r.size != c.Size {
		return fmt.Errorf("is damaged: it inflates to %d bytes, not the stated %d; %s", r.size, c.Size, getAgain)
	}
	if r.crc != c.crc {
		return fmt.Errorf("is damaged: its CRC is %08x, not the stated %08x; %s", r.crc, c.crc, getAgain)
	}
	if _, err := r.buffer.Peek(1); err != io.EOF {
		return fmt.Errorf("is damaged: its compressed data ends before its stated %d bytes do; %s", c.storedSize, getAgain)
	}
	if r.hash == nil {
		return io.EOF
	}
	if got := records.Spell(r.algorithm, r.hash.Sum(nil)); got != c.Hash {
		return fmt.Errorf("its hash is %s, but RECORD says %s; download the wheel again or, if you edited it, unzip it and run `wheel pack`", got, phrase.Name(c.Hash))
	}
	return io.EOF
}

func (r *reader) Close() error {
	if r.inflater != nil {
		inflaters.Put(r.inflater)
		r.inflater = nil
		r.err = io.ErrClosedPipe
	}
	return nil
}
