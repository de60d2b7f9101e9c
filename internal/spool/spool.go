// Package spool keeps bytes in a scratch file, compressed or as they are.
package spool

import (
	"io"
	"sync"
	"sync/atomic"

	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/splice"
)

// A Spool is a scratch file that only grows. It is safe for concurrent use.
type Spool struct {
	file    *safefile.Scratch
	end     atomic.Int64
	working sync.WaitGroup
	chunks  sync.Map // the hash of a chunk with its window -> what compresses it once
}

// New returns an empty spool.
func New() (*Spool, error) {
	file, err := safefile.NewScratch()
	return &Spool{file: file}, err
}

// Close frees the scratch file, and with it all that the spool holds. It may be called again.
func (s *Spool) Close() {
	s.working.Wait()
	s.file.Close()
}

// Size returns how much the spool holds.
func (s *Spool) Size() int64 { return s.end.Load() }

// A Part is bytes of a spool. Its plan reads what was written to it.
type Part struct {
	splice.Plan
	spool *Spool
}

// NewPart returns an empty part.
func (s *Spool) NewPart() *Part { return &Part{spool: s} }

// Write adds to the part.
func (p *Part) Write(b []byte) (int, error) {
	size := int64(len(b))
	offset := p.spool.end.Add(size) - size
	p.Copy(p.spool.file, offset, size)
	return p.spool.file.WriteAt(b, offset)
}

// Keep stores all of r.
func (s *Spool) Keep(r io.Reader) (*splice.Plan, error) {
	part := s.NewPart()
	_, err := io.Copy(part, r)
	return &part.Plan, err
}
