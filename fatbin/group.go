package fatbin

import (
	"bytes"
	"errors"
	"io"
	"slices"
)

// With --concat, nvcc compresses several entries as one, which this package calls
// a group. Observed with CUDA 13.5:
//
//	+--------------------+ kind 0x100, no architecture, and OptionsAt leads to the table
//	| entry header       |
//	+--------------------+ u32 number of members, u32 size of the table
//	| table              | the members' headers, back to back
//	+--------------------+
//	| payload            | the members' code, back to back, and compressed as a whole
//	+--------------------+
//
// A member's header is an ordinary one, but for two fields. HeaderSize holds the
// offset of its code, and NameSize is not the length of its name.

const (
	kindGroup Kind = 0x100

	tableHeaderSize = 8
	// maxMembers bounds the work, since reading a member decompresses its whole group.
	maxMembers = 256
)

var errOddGroup = errors.New("its concatenated entry has a layout that cuthin does not know")

// A group is the header of a concatenated entry, read whole.
type group struct {
	Entry
	fields  entryHeader
	start   []byte // what lies before the table
	members []member
}

type member struct {
	fields entryHeader // as they would be in an entry of its own
	stored []byte      // the header as the table has it
	codeAt uint64
}

func readGroup(r io.ReaderAt, offset int64) (g group, err error) {
	var first [entryHeaderSize]byte
	if err := readAt(r, first[:], offset); err != nil {
		return g, err
	}
	g.fields = decodeEntryHeader(first[:])
	h := g.fields
	if h.Kind != kindGroup || h.HeaderSize > maxHeaderSize || h.PaddedSize > maxPayload {
		return g, errOddGroup
	}
	g.Entry, err = h.entry(offset, offset+int64(h.HeaderSize)+int64(h.PaddedSize))
	if err != nil {
		return g, err
	}
	_, raw, err := g.header(r)
	if err != nil {
		return g, err
	}
	_, plainSize, err := g.payloadSizes(h)
	if err != nil || g.Compression == Raw || h.OptionsAt < entryHeaderSize || h.OptionsAt > h.HeaderSize-tableHeaderSize {
		return g, errOddGroup
	}
	g.start = raw[:h.OptionsAt]
	g.members, err = parseTable(raw[h.OptionsAt:], plainSize)
	return g, err
}

// parseTable requires the members to account for every byte of the table and of the code.
func parseTable(table []byte, plainSize uint64) (members []member, err error) {
	count := le.Uint32(table)
	if count == 0 || count > maxMembers || le.Uint32(table[4:]) != uint32(len(table)) {
		return nil, errOddGroup
	}
	rest := table[tableHeaderSize:]
	var codeAt uint64
	for range count {
		m, ok := parseMember(rest)
		if !ok || m.codeAt != codeAt || m.fields.PaddedSize > plainSize-codeAt {
			return nil, errOddGroup
		}
		members = append(members, m)
		rest = rest[len(m.stored):]
		codeAt += m.fields.PaddedSize
	}
	if len(rest) > 0 || codeAt != plainSize {
		return nil, errOddGroup
	}
	return members, nil
}

// parseMember reads the header at the start of b. It ends with its name or its options, each closed by a zero.
func parseMember(b []byte) (m member, ok bool) {
	if len(b) < entryHeaderSize {
		return m, false
	}
	h := decodeEntryHeader(b)
	if h.Kind == kindGroup || h.Flags&(flagLZ4|flagZstd|flagObfuscated) != 0 {
		return m, false
	}
	room, end := uint64(len(b)), uint64(entryHeaderSize)
	if h.NameAt != 0 {
		length := bytes.IndexByte(b[min(uint64(h.NameAt), room):], 0)
		if length < 0 {
			return m, false
		}
		h.NameSize = uint32(length)
		end = max(end, uint64(h.NameAt)+uint64(length)+1)
	}
	if at := uint64(h.OptionsAt); at != 0 {
		if at+8 > room {
			return m, false
		}
		end = max(end, at+8, uint64(le.Uint32(b[at:]))+uint64(le.Uint32(b[at+4:]))+1)
	}
	end += -end & 7
	if end > room {
		return m, false
	}
	m.codeAt = uint64(h.HeaderSize)
	h.HeaderSize = uint32(end)
	m.fields = h
	m.stored = b[:end]
	return m, true
}

// unfold returns the members of a group.
// One with an unknown layout stays whole, as any unknown kind does.
func (e Entry) unfold(r io.ReaderAt) ([]Entry, error) {
	members, err := openGroup(r, e.Offset)
	if errors.Is(err, errOddGroup) {
		return []Entry{e}, nil
	}
	return members, err
}

// openGroup returns the members of the concatenated entry at offset. They share
// its bytes among them: each has its header, and a part of the rest in proportion to its code.
func openGroup(r io.ReaderAt, offset int64) ([]Entry, error) {
	g, err := readGroup(r, offset)
	if err != nil {
		return nil, err
	}
	shared := uint64(g.Size)
	for _, m := range g.members {
		shared -= uint64(len(m.stored))
	}
	entries := make([]Entry, len(g.members))
	for i, m := range g.members {
		e, err := m.fields.entry(0, int64(m.fields.HeaderSize)+int64(m.fields.PaddedSize))
		if err != nil {
			return nil, errOddGroup
		}
		e.Compression = g.Compression
		e.Group = g.Offset
		e.Member = i
		e.Offset = offset
		e.Size = int64(len(m.stored)) + int64(shared*m.fields.PaddedSize/max(g.fields.PlainSize, 1))
		offset += e.Size
		entries[i] = e
	}
	entries[len(entries)-1].Size += g.Offset + g.Size - offset
	return entries, nil
}

// member returns the part of the group that e stands for.
func (g group) member(e Entry) (member, error) {
	if e.Group != g.Offset || e.Member < 0 || e.Member >= len(g.members) {
		return member{}, errors.New("it is no member of the concatenated entry")
	}
	return g.members[e.Member], nil
}

func (m member) codeIn(payload []byte) []byte { return payload[m.codeAt:][:m.fields.PaddedSize] }

// memberHeader returns the header that a member would have as an entry of its own, not compressed.
func (e Entry) memberHeader(r io.ReaderAt) (entryHeader, []byte, error) {
	g, err := readGroup(r, e.Group)
	if err != nil {
		return entryHeader{}, nil, err
	}
	m, err := g.member(e)
	if err != nil {
		return entryHeader{}, nil, err
	}
	raw := slices.Clone(m.stored)
	m.fields.putOver(raw)
	return m.fields, raw, nil
}

func (e Entry) memberPayload(r io.ReaderAt) ([]byte, error) {
	g, err := readGroup(r, e.Group)
	if err != nil {
		return nil, err
	}
	m, err := g.member(e)
	if err != nil {
		return nil, err
	}
	payload, err := g.payload(r, g.fields)
	if err != nil {
		return nil, err
	}
	return slices.Clone(m.codeIn(payload)), nil
}

// Regroup returns a concatenated entry that holds only the given members of one
// [Entry.Group], with their code stored as c.
func Regroup(r io.ReaderAt, members []Entry, c Compression) ([]byte, error) {
	if len(members) == 0 || members[0].Group == 0 || c == Raw {
		return nil, errors.New("a concatenated entry needs members and a compression")
	}
	entry, err := regroup(r, members, c)
	return entry, members[0].wrap(err)
}

func regroup(r io.ReaderAt, members []Entry, c Compression) ([]byte, error) {
	g, err := readGroup(r, members[0].Group)
	if err != nil {
		return nil, err
	}
	payload, err := g.payload(r, g.fields)
	if err != nil {
		return nil, err
	}
	var headers, code []byte
	for _, e := range members {
		m, err := g.member(e)
		if err != nil {
			return nil, err
		}
		header := slices.Clone(m.stored)
		le.PutUint32(header[0x04:], uint32(len(code)))
		headers = append(headers, header...)
		code = append(code, m.codeIn(payload)...)
	}
	entry := le.AppendUint32(slices.Clone(g.start), uint32(len(members)))
	entry = le.AppendUint32(entry, uint32(tableHeaderSize+len(headers)))
	entry = append(entry, headers...)

	packed, flag := compress(code, c)
	if len(packed) == 0 {
		return nil, errors.New("its code cannot be compressed")
	}
	h := g.fields
	h.Flags = h.Flags&^(flagLZ4|flagZstd) | flag
	h.HeaderSize = uint32(len(entry))
	h.StoredSize = uint32(len(packed))
	h.PlainSize = uint64(len(code))
	packed = pad8(packed)
	h.PaddedSize = uint64(len(packed))
	h.putOver(entry)
	return append(entry, packed...), nil
}
