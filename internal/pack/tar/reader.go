package tar

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/splice"
)

const (
	// maxHeaders is the most that one member's names, attributes and sparse map may take.
	maxHeaders = 4 << 20
	// A member that is copied aside may be of maxMember bytes. Past largeMember,
	// it may be no more than maxGrowth times the whole archive as that is stored.
	maxMember   = 16 << 30
	largeMember = 2 << 30
	maxGrowth   = 100
)

// A Reader reads an archive's members in order.
type Reader struct {
	Compression Compression
	// Listing, if set, is given each member once all of it has been read.
	Listing *pack.Listing

	archive Archive
	in      *bufio.Reader
	offset  int64
	entry   *Entry
	sparse  *safefile.Scratch // the current member, if it is sparse
	crc     uint32            // of the current member's data so far, if there is a listing
	text    *bytes.Buffer     // that data itself, if the listing is to have it
	close   func()
}

// Close stops the reading.
func (r *Reader) Close() {
	r.close()
	r.dropSparse()
}

// Offset returns how much of the uncompressed archive has been read.
func (r *Reader) Offset() int64 { return r.offset }

// Read reads the uncompressed archive itself, headers and all.
func (r *Reader) Read(b []byte) (int, error) {
	n, err := r.in.Read(b)
	r.offset += int64(n)
	if err != nil && err != io.EOF {
		err = r.explain(err)
	}
	return n, err
}

// Each visits the entries that are left. If it returns nil, the archive has been checked to its end.
func (r *Reader) Each(visit func(*Entry) error) error {
	for {
		e, err := r.Next()
		if err == io.EOF {
			return nil
		}
		if err == nil {
			err = visit(e)
		}
		if err != nil {
			return err
		}
	}
}

// Next moves to the next entry. After the end mark it returns [io.EOF].
func (r *Reader) Next() (*Entry, error) {
	if err := r.finishEntry(); err != nil {
		return nil, err
	}
	e := &Entry{Offset: r.offset}
	var raw bytes.Buffer
	header, err := tar.NewReader(io.TeeReader(io.LimitReader(r, maxHeaders), &raw)).Next()
	switch {
	case raw.Len() == maxHeaders:
		return nil, &Error{fmt.Errorf("%s: the member at byte %d has over %v of headers, which is the limit", r.archive.Name, e.Offset, phrase.Size(maxHeaders))}
	case err == io.EOF && !isZeros(raw.Bytes()): // these headers lead to no member
		return nil, r.explain(io.ErrUnexpectedEOF)
	case err == io.EOF && raw.Len() == 0 && r.Compression == Plain && !r.archive.Layered:
		return nil, r.explain(io.ErrUnexpectedEOF) // nothing else vouches that this is all
	case err == io.EOF:
		return r.endMark(e)
	case err != nil && !errors.Is(err, tar.ErrInsecurePath):
		return nil, r.explain(err)
	}
	e.Header = *header
	e.Raw = raw.Bytes()
	e.measure()
	if e.stored < 0 || e.End < e.Offset {
		return nil, r.explain(tar.ErrHeader)
	}
	e.Member = e.describe(r.archive)
	r.start(e)
	if e.IsSparse() {
		r.sparse, err = safefile.ScratchOf(r.data())
		return e, err
	}
	return e, nil
}

func isZeros(b []byte) bool { return len(bytes.TrimLeft(b, "\x00")) == 0 }

// endMark reads on for as long as there are zeros. Whatever follows them is the entry's data.
func (r *Reader) endMark(e *Entry) (*Entry, error) {
	for {
		block, err := r.in.Peek(blockSize)
		if err != nil && err != io.EOF {
			return nil, r.explain(err)
		}
		if !isZeros(block) {
			e.Member = &pack.Member{Kind: pack.Trailer, Name: "what follows the end mark", Path: r.archive.Path, At: e.Offset}
		}
		if len(block) == 0 || e.Member != nil {
			e.zeros = r.offset - e.Offset
			e.End = noEnd
			r.start(e)
			return e, nil
		}
		r.in.Discard(len(block)) // what was peeked is there
		r.offset += int64(len(block))
	}
}

// noEnd is where the last entry ends.
const noEnd = math.MaxInt64

func (r *Reader) start(e *Entry) {
	r.entry = e
	r.crc = 0
	r.text = nil
	if e.Member == nil {
		return
	}
	e.Member.Open = func() (io.ReadCloser, error) { return contents{r.Contents(), r}, nil }
	if r.Listing != nil && r.archive.IsText(e.Member) {
		r.text = new(bytes.Buffer)
	}
}

// IsText reports whether a member is one whose text may change.
func (a Archive) IsText(m *pack.Member) bool {
	return m.IsRecord() || m.Kind == pack.File && m.Size <= pack.MaxText && slices.Contains(a.Texts, m.Name)
}

// finishEntry reads what is left of the current entry.
func (r *Reader) finishEntry() error {
	e := r.entry
	if e == nil {
		return nil
	}
	defer r.dropSparse()
	_, err := io.Copy(io.Discard, r.data())
	if err == nil && r.Listing != nil && e.Member != nil {
		err = r.list(e.Member)
	}
	if err != nil || e.End == noEnd {
		return cmp.Or(err, io.EOF)
	}
	_, err = io.CopyN(io.Discard, r, e.End-r.offset)
	switch {
	case err != io.EOF:
		return err
	case r.archive.Layered: // some tools leave out a layer's last padding, along with the end mark
		return nil
	}
	return r.explain(io.ErrUnexpectedEOF)
}

func (r *Reader) list(m *pack.Member) (err error) {
	var text []byte
	switch {
	case r.text == nil:
	case r.sparse != nil:
		text, err = io.ReadAll(r.Contents())
	default:
		text = r.text.Bytes()
	}
	return cmp.Or(err, r.Listing.Add(m, r.crc, text))
}

// contents are those of a reader's current member.
type contents struct {
	io.Reader
	from *Reader
}

func (contents) Close() error { return nil }

// CheckSize refuses a member that is too large to be copied aside.
func (c contents) CheckSize() error {
	archive, e := c.from.archive, c.from.entry
	limit := min(max(largeMember, maxGrowth*archive.Size), maxMember)
	if e.Size <= limit {
		return nil
	}
	return fmt.Errorf("%s: %s inflates to %v, and the limit for a binary in it is %v", archive.Name, phrase.Name(e.Name), phrase.Size(e.Size), phrase.Size(limit))
}

// Head returns the first bytes of the current member's contents, before any are read.
func (r *Reader) Head() []byte {
	if r.sparse != nil {
		head, _ := io.ReadAll(io.LimitReader(r.Contents(), scan.HeadSize)) // reading it all will tell of a fault
		return head
	}
	head, _ := r.in.Peek(int(min(r.entry.stored, scan.HeadSize))) // likewise
	return bytes.Clone(head)
}

// Contents returns the contents of the current member, with any holes filled in.
func (r *Reader) Contents() io.Reader {
	if r.sparse == nil {
		return r.data()
	}
	filled := tar.NewReader(r.Stored())
	filled.Next() // it has read these headers once
	return filled
}

// Stored returns the current member as it is stored: headers, data and padding.
// Only of a sparse member can both this and the contents be read.
func (r *Reader) Stored() io.Reader {
	e, data := r.entry, r.data()
	if r.sparse != nil {
		data = io.NewSectionReader(r.sparse, 0, e.stored)
	}
	if e.End == noEnd {
		var zeros splice.Plan
		zeros.Zeros(e.zeros)
		return io.MultiReader(io.NewSectionReader(&zeros, 0, e.zeros), data)
	}
	return io.MultiReader(bytes.NewReader(e.Raw), data, bytes.NewReader(Padding(int64(len(e.Raw))+e.stored)))
}

func (r *Reader) dropSparse() {
	if r.sparse != nil {
		r.sparse.Close()
		r.sparse = nil
	}
}

// data returns what is still unread of the current member's data.
func (r *Reader) data() io.Reader {
	e := r.entry
	if e.End == noEnd {
		return span{r, noEnd}
	}
	return span{r, e.Offset + int64(len(e.Raw)) + e.stored}
}

// Until returns the uncompressed archive from here to an offset that it must reach.
func (r *Reader) Until(offset int64) io.Reader { return span{r, offset} }

type span struct {
	r   *Reader
	end int64
}

func (s span) Read(b []byte) (int, error) {
	r := s.r
	if r.offset >= s.end {
		return 0, io.EOF
	}
	n, err := r.Read(b[:min(int64(len(b)), s.end-r.offset)])
	if r.Listing != nil {
		r.crc = crc32.Update(r.crc, crc32.IEEETable, b[:n])
	}
	if r.text != nil {
		r.text.Write(b[:n])
	}
	if err == io.EOF && r.offset < s.end && s.end != noEnd {
		err = r.explain(io.ErrUnexpectedEOF)
	}
	return n, err
}

// An Error is a fault in reading an archive, in words that need nothing added.
type Error struct{ Err error }

func (e *Error) Error() string { return e.Err.Error() }
func (e *Error) Unwrap() error { return e.Err }

func (r *Reader) explain(err error) error {
	const remedy = "download or build it again"
	name := r.archive.Name
	if r.entry != nil && r.entry.End != noEnd {
		name += ", at " + phrase.Name(r.entry.Name) + ","
	}
	switch {
	case errors.As(err, new(*Error)) || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded):
		err = fmt.Errorf("%s needs a zstd window of over %v, which is the limit; compress it again with a smaller one", name, phrase.Size(maxWindow))
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("%s is cut short; %s", name, remedy)
	default:
		err = fmt.Errorf("%s is damaged (%w); %s", name, err, remedy)
	}
	return &Error{err}
}
