package zip

import (
	"slices"

	"github.com/cuthin/cuthin/internal/splice"
)

// The IDs of the extra fields that writers pad with.
const (
	androidPadding = 0xd935
	torchPadding   = 'F' | 'B'<<8
)

// Plan lays the archive out, without reading any entry. Sizes come before the data, which streaming readers need.
func (a *Archive) Plan() *splice.Plan {
	plan := new(splice.Plan)
	if a.prefix != nil {
		plan.Append(a.prefix)
	}
	var directory []byte
	for _, e := range a.Entries {
		directory = e.appendHeader(directory, plan.Size()-a.base)
		plan.Bytes(e.localHeader(plan.Size()))
		plan.Copy(e.from, e.at, e.storedSize)
	}
	offset := plan.Size() - a.base
	plan.Bytes(directory)
	plan.Bytes(a.end(offset, int64(len(directory))))
	return plan
}

func append16(b []byte, values ...uint16) []byte {
	for _, v := range values {
		b = le.AppendUint16(b, v)
	}
	return b
}

func append32(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = le.AppendUint32(b, uint32(v))
	}
	return b
}

func append64(b []byte, values ...int64) []byte {
	for _, v := range values {
		b = le.AppendUint64(b, uint64(v))
	}
	return b
}

// largeField returns the ZIP64 extra field for some values, or "" if each fits its own field.
func largeField(values ...int64) string {
	if slices.Max(values) < full32 {
		return ""
	}
	return string(append64(append16(nil, zip64Field, uint16(8*len(values))), values...))
}

// appendCommon appends the fields that both of an entry's headers have.
func (e Entry) appendCommon(b []byte, large, extra string) []byte {
	needs, storedSize, size := e.needs, e.storedSize, e.Size
	if large != "" {
		needs, storedSize, size = max(needs, version45), full32, full32
	}
	b = append16(b, needs, e.flags&^flagDescriptor, e.Method, e.Modified.clock, e.Modified.date)
	b = append32(b, int64(e.crc), storedSize, size)
	return append16(b, uint16(len(e.Name)), uint16(len(large)+len(extra)))
}

func (e Entry) localHeader(offset int64) []byte {
	large, extra := largeField(e.Size, e.storedSize), e.localExtra
	missing := func(more int) int64 {
		return -(offset + int64(localSize+len(e.Name)+len(large)+len(extra)+more)) & (int64(e.alignment) - 1)
	}
	if e.alignment != 0 && missing(0) != 0 { // a program may map the data where it lies
		const fieldSize = 6
		extra, _ = takeFields(extra, 0, androidPadding, torchPadding)
		zeros := missing(fieldSize)
		extra += string(append(append16(nil, androidPadding, uint16(2+zeros), e.alignment), make([]byte, zeros)...))
	}
	return append(e.appendCommon([]byte(localMagic), large, extra), e.Name+large+extra...)
}

// appendHeader appends the entry's header in the directory.
func (e Entry) appendHeader(b []byte, offset int64) []byte {
	large := largeField(e.Size, e.storedSize, offset)
	if large != "" {
		offset = full32
	}
	b = append16(append(b, directoryMagic...), e.creator)
	b = e.appendCommon(b, large, e.extra)
	b = append16(b, uint16(len(e.comment)), 0, e.internal)
	b = append32(b, int64(e.attributes), offset)
	return append(b, e.Name+large+e.extra+e.comment...)
}

// end returns what follows a directory.
func (a *Archive) end(offset, length int64) (b []byte) {
	count := int64(len(a.Entries))
	if count >= full16 || max(offset, length) >= full32 {
		b = append64([]byte(end64Magic), end64Size-12) // its size, less the magic and this field
		b = append32(append16(b, version45, version45), 0, 0)
		b = append64(b, count, count, length, offset)
		b = append32(append(b, locatorMagic...), 0)
		b = append32(append64(b, offset+length), 1)
		count, offset, length = full16, full32, full32
	}
	b = append16(append(b, endMagic...), 0, 0, uint16(count), uint16(count))
	b = append32(b, length, offset)
	return append(append16(b, uint16(len(a.comment))), a.comment...)
}
