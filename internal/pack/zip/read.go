package zip

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/splice"
)

// Limits on what an archive may claim. They are checked before anything is inflated.
const (
	maxEntries   = 1_000_000
	maxEntrySize = 16 << 30
	maxTotalSize = 256 << 30
	maxDirectory = 1 << 30
	// maxAlignment is the largest page that a program maps an entry at.
	maxAlignment = 16 << 10
)

const getAgain = "download or build it again"

// ErrNotZIP is the error for a file in which no directory can be found.
var ErrNotZIP = errors.New("not a whole ZIP archive; " + getAgain)

// Is reports whether a file that starts with head is a ZIP archive with no prefix.
func Is(head []byte) bool {
	return bytes.HasPrefix(head, []byte(localMagic)) || bytes.HasPrefix(head, []byte(endMagic))
}

// Read reads an archive's headers. It checks all but the entries' contents, which [Content.Open] checks.
func Read(r io.ReaderAt, size int64) (*Archive, error) {
	a := new(Archive)
	start, length, count, err := a.readEnd(r, size)
	if err != nil {
		return nil, err
	}
	directory := bufio.NewReaderSize(io.NewSectionReader(r, start, length), 64<<10)
	a.Entries = make([]Entry, 0, min(count, maxEntries))
	extents := make([]extent, 0, cap(a.Entries))
	var total int64
	for {
		if _, err := directory.Peek(1); err == io.EOF {
			break
		}
		if len(a.Entries) == maxEntries {
			return nil, fmt.Errorf("has over %d members, which is the limit", maxEntries)
		}
		var e Entry
		offset, err := e.decode(directory)
		if err == io.EOF || err == io.ErrUnexpectedEOF {
			return nil, ErrNotZIP
		}
		if err != nil {
			return nil, err
		}
		if err = e.check(); err == nil {
			err = e.locate(r, a.base+offset, start)
		}
		if total += e.Size; err == nil && total > maxTotalSize {
			err = fmt.Errorf("it and those before it claim to inflate to more than the limit of %d GiB in all", maxTotalSize>>30)
		}
		if err != nil {
			return nil, fmt.Errorf("%s: %w", phrase.Name(e.Name), err)
		}
		extents = append(extents, extent{a.base + offset, len(a.Entries)})
		a.Entries = append(a.Entries, e)
	}
	if uint16(len(a.Entries)) != uint16(count) { // some writers let the count wrap
		return nil, ErrNotZIP
	}
	return a, a.readAround(r, extents, start)
}

// readEnd returns where the directory starts, how long it is, and how many entries the end says that it has.
func (a *Archive) readEnd(r io.ReaderAt, size int64) (start, directoryLength int64, count uint64, err error) {
	tail := make([]byte, min(size, end64Size+locatorSize+endSize+full16))
	if err := splice.ReadFull(r, tail, size-int64(len(tail))); err != nil {
		return 0, 0, 0, err
	}
	at := bytes.LastIndex(tail[:max(0, len(tail)-endSize+len(endMagic))], []byte(endMagic))
	if at < 0 || at+endSize+int(le.Uint16(tail[at+20:])) > len(tail) || len(tail)-at-endSize > full16 {
		return 0, 0, 0, ErrNotZIP
	}
	a.comment = string(tail[at+endSize:]) // with whatever follows it
	count = uint64(le.Uint16(tail[at+10:]))
	length, offset := uint64(le.Uint32(tail[at+12:])), uint64(le.Uint32(tail[at+16:]))
	if le.Uint16(tail[at+8:]) != uint16(count) { // the count for this part of a split archive
		return 0, 0, 0, ErrNotZIP
	}
	if at64 := at - locatorSize - end64Size; at64 >= 0 && bytes.HasPrefix(tail[at64:], []byte(end64Magic)) {
		at = at64
		count, length, offset = le.Uint64(tail[at+32:]), le.Uint64(tail[at+40:]), le.Uint64(tail[at+48:])
	}
	end := uint64(size) - uint64(len(tail)-at)
	if length > min(end, maxDirectory) || offset > end-length {
		return 0, 0, 0, ErrNotZIP
	}
	start = int64(end - length)
	a.base = start - int64(offset)
	return start, int64(length), count, nil
}

// decode reads the next header of a directory, and returns the entry's offset.
func (e *Entry) decode(directory io.Reader) (offset int64, _ error) {
	h := make([]byte, directorySize)
	if _, err := io.ReadFull(directory, h); err != nil {
		return 0, err
	}
	if !bytes.HasPrefix(h, []byte(directoryMagic)) {
		return 0, ErrNotZIP
	}
	e.creator = le.Uint16(h[4:])
	e.needs = le.Uint16(h[6:])
	e.flags = le.Uint16(h[8:])
	e.Method = le.Uint16(h[10:])
	e.Modified = Time{clock: le.Uint16(h[12:]), date: le.Uint16(h[14:])}
	e.crc = le.Uint32(h[16:])
	e.storedSize = int64(le.Uint32(h[20:]))
	e.Size = int64(le.Uint32(h[24:]))
	e.internal = le.Uint16(h[36:])
	e.attributes = le.Uint32(h[38:])
	offset = int64(le.Uint32(h[42:]))

	for i, field := range []*string{&e.Name, &e.extra, &e.comment} {
		text := make([]byte, le.Uint16(h[28+2*i:]))
		if _, err := io.ReadFull(directory, text); err != nil {
			return 0, err
		}
		*field = string(text)
	}
	var large string
	e.extra, large = takeFields(e.extra, zip64Field)
	for _, field := range []*int64{&e.Size, &e.storedSize, &offset} {
		if *field == full32 && len(large) >= 8 {
			*field, large = int64(min(le.Uint64([]byte(large[:8])), 1<<60)), large[8:]
		}
	}
	return offset, nil
}

func (e *Entry) check() error {
	const remedy = "unpack the archive, and name the folder"
	switch {
	case e.Size > maxEntrySize:
		return fmt.Errorf("claims to inflate to %d bytes, and the limit for a member is %d GiB", e.Size, maxEntrySize>>30)
	case e.flags&flagEncrypted != 0:
		return errors.New("is encrypted; " + remedy)
	case e.Method != Store && e.Method != Deflate:
		return fmt.Errorf("uses compression method %d, and only deflate is read; %s", e.Method, remedy)
	case e.IsDir() && e.Size != 0:
		return fmt.Errorf("is a folder, yet claims %d bytes; %s", e.Size, getAgain)
	}
	return nil
}

// locate reads the entry's local header, which must agree with the directory, since some programs go by it. Its data must end before end.
func (e *Entry) locate(r io.ReaderAt, offset, end int64) error {
	h := make([]byte, localSize+len(e.Name))
	if splice.ReadFull(r, h, offset) != nil || !bytes.HasPrefix(h, []byte(localMagic)) {
		return errors.New("its header is damaged; " + getAgain)
	}
	agrees := func(at int, size int64) bool { return le.Uint32(h[at:]) == full32 || int64(le.Uint32(h[at:])) == size }
	sameSums := le.Uint16(h[6:])&flagDescriptor != 0 || le.Uint32(h[14:]) == e.crc && agrees(18, e.storedSize) && agrees(22, e.Size)
	if !sameSums || le.Uint16(h[8:]) != e.Method || int(le.Uint16(h[26:])) != len(e.Name) || string(h[localSize:]) != e.Name {
		return errors.New("is damaged: its header disagrees with the archive's directory; " + getAgain)
	}
	extra := make([]byte, le.Uint16(h[28:]))
	e.from = r
	e.at = offset + int64(len(h)+len(extra))
	if e.storedSize > end-e.at {
		return fmt.Errorf("claims %d bytes at %#x, but the archive ends at %#x; %s", e.storedSize, e.at, end, getAgain)
	}
	if e.Method == Store && e.Size > 0 && e.at%4 == 0 {
		e.alignment = uint16(min(e.at&-e.at, maxAlignment))
	}
	err := splice.ReadFull(r, extra, e.at-int64(len(extra)))
	e.localExtra, _ = takeFields(string(extra), zip64Field)
	return err
}

// An extent is where an entry's header starts.
type extent struct {
	start int64
	entry int
}

// readAround finds what lies outside the entries. It refuses entries that
// share bytes, which is how a small archive is made to inflate without bound.
func (a *Archive) readAround(r io.ReaderAt, extents []extent, directory int64) error {
	slices.SortFunc(extents, func(x, y extent) int { return cmp.Or(cmp.Compare(x.start, y.start), x.entry-y.entry) })
	for i := 1; i < len(extents); i++ {
		before, e := &a.Entries[extents[i-1].entry], &a.Entries[extents[i].entry]
		if extents[i].start < before.at+before.storedSize {
			return fmt.Errorf("%s: shares its bytes with %s; %s", phrase.Name(e.Name), phrase.Name(before.Name), getAgain)
		}
	}
	if len(extents) == 0 {
		a.prefix = splice.Of(r, 0, directory)
		return nil
	}
	a.prefix = splice.Of(r, 0, extents[0].start)
	magic := make([]byte, len(signingBlockMagic))
	err := splice.ReadFull(r, magic, directory-int64(len(magic)))
	a.hasSigningBlock = string(magic) == signingBlockMagic
	return err
}
