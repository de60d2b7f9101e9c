package pack

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"io"

	"github.com/cuthin/cuthin/internal/spool"
)

// A Listing is what the members of a stream were seen to be. It lets the judge
// walk them with no second reading, and takes no memory for them.
type Listing struct {
	part    *spool.Part
	buffer  *bufio.Writer
	encoder *gob.Encoder
}

type listed struct {
	Kind              Kind
	Name, Link, About string
	Size, At          int64
	CRC               uint32
	Text              []byte
}

// NewListing starts a listing in a spool.
func NewListing(s *spool.Spool) *Listing {
	l := &Listing{part: s.NewPart()}
	l.buffer = bufio.NewWriter(l.part)
	l.encoder = gob.NewEncoder(l.buffer)
	return l
}

// Add lists a member with the CRC of its contents, and with those too if they are a text that may change.
func (l *Listing) Add(m *Member, crc uint32, text []byte) error {
	return l.encoder.Encode(listed{m.Kind, m.Name, m.Link, m.About, m.Size, m.At, crc, text})
}

// Finish ends the listing.
func (l *Listing) Finish() error { return l.buffer.Flush() }

// Walk is a [Walk] of a finished listing. Only the texts have contents.
func (l *Listing) Walk(ctx context.Context, visit func(*Member) error) error {
	decoder := gob.NewDecoder(Stream(ctx, l.part, l.part.Size()))
	for {
		var e listed
		err := decoder.Decode(&e)
		if err == io.EOF {
			return nil
		}
		m := &Member{Kind: e.Kind, Name: e.Name, Link: e.Link, Size: e.Size, At: e.At, Evidence: Evidence{About: e.About, CRC: &e.CRC}}
		if int64(len(e.Text)) == e.Size {
			m.Hold(bytes.NewReader(e.Text))
		}
		if err == nil {
			err = visit(m)
		}
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
	}
}
