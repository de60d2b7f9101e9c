package pe

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
)

// An Overlay is data that was appended to an image, and that no header describes.
// A program finds it from the end of the file or of the last section, which
// survives a rewrite, or by a stored file offset, which does not.
type Overlay struct {
	Size int64
	// Anchor, unless it is empty, says why a stored file offset may lead to it.
	Anchor string
}

// near is how far from each end of an overlay its offset is looked for.
const near = 4 << 10

type extent struct{ start, end int64 }

// Overlay examines what follows an image's sections. The COFF tables, debug
// records, the signature and the padding between them are not part of it.
func (f *File) Overlay() (Overlay, error) {
	described, err := f.describedExtents()
	if err != nil {
		return Overlay{}, err
	}
	var overlay Overlay
	at, _ := f.Tail()
	for _, next := range append(described, extent{f.size, f.size}) {
		gap := extent{at, min(next.start, f.size)}
		at = max(at, next.end)
		if gap.end <= gap.start {
			continue
		}
		head, err := f.read("the appended data", gap.start, min(gap.end-gap.start, 2*near))
		if err != nil {
			return Overlay{}, err
		}
		if len(head) < near && isPadding(head) {
			continue
		}
		anchor, err := f.anchor(gap, head)
		if err != nil {
			return Overlay{}, err
		}
		overlay.Size += gap.end - gap.start
		overlay.Anchor = cmp.Or(overlay.Anchor, anchor)
	}
	return overlay, nil
}

// describedExtents returns, in file order, what the headers point at by file offset.
func (f *File) describedExtents() ([]extent, error) {
	var extents []extent
	add := func(start uint32, size int64) {
		if start != 0 && size > 0 {
			extents = append(extents, extent{int64(start), int64(start) + size})
		}
	}
	symbols := f.symbolTableSize()
	length, err := f.read("the string table", f.stringsAt(), 4)
	if err == nil && int64(le.Uint32(length)) <= f.size-f.stringsAt() {
		symbols += max(int64(le.Uint32(length)), 4)
	}
	add(f.Header.PointerToSymbolTable, symbols)

	for _, s := range f.Sections {
		add(s.PointerToRelocations, int64(s.NumberOfRelocations)*relocSize)
		add(s.PointerToLineNumbers, int64(s.NumberOfLineNumbers)*lineNumberSize)
	}
	records, err := f.DebugRecords()
	for _, d := range records {
		add(d.Offset, int64(d.Size))
	}
	_, signatureAt := f.Tail()
	add(uint32(signatureAt), f.SignatureEnd()-signatureAt)
	slices.SortFunc(extents, func(a, b extent) int { return cmp.Compare(a.start, b.start) })
	return extents, err
}

// anchor says why data which starts with head may be found by its file offset, or is empty if it is known not to be.
func (f *File) anchor(data extent, head []byte) (string, error) {
	// A ZIP ends with a comment of up to 64 KiB.
	size := min(data.end-data.start, 64<<10+near)
	tail, err := f.read("the appended data", data.end-size, size)
	if err != nil {
		return "", err
	}
	if f.endsAbsoluteZIP(tail, data) {
		return "is a ZIP whose offsets count from the start of the file", nil
	}

	// The data proper may start after padding, and after a short header that points past itself.
	const shortHeader = 64
	content := bytes.TrimLeft(head, "\x00")
	contentAt := data.start + int64(len(head)-len(content))
	offsets := []int64{data.start, contentAt}
	for align := int64(2); align <= near && alignUp(data.start, align) <= contentAt; align *= 2 {
		offsets = append(offsets, alignUp(data.start, align))
	}
	slices.Sort(offsets)
	for _, offset := range slices.Compact(offsets) {
		if holdsNumber(head, offset) || holdsNumber(tail[max(0, len(tail)-near):], offset) {
			return fmt.Sprintf("holds its own file offset, %#x", offset), nil
		}
	}
	header := head[:min(len(head), int(contentAt-data.start)+shortHeader)]
	for offset := data.start; offset <= data.start+shortHeader; offset++ {
		if holdsWord(header, offset) {
			return fmt.Sprintf("holds its own file offset, %#x", offset), nil
		}
	}
	if !f.findsItself(appended{data, head, tail}) {
		return "may be found by an offset that the program keeps", nil
	}
	return "", nil
}

// holdsWord reports whether b has n in 32 or 64 bits, in either byte order.
func holdsWord(b []byte, n int64) bool {
	return bytes.Contains(b, le.AppendUint32(nil, uint32(n))) || bytes.Contains(b, binary.BigEndian.AppendUint32(nil, uint32(n)))
}

// holdsNumber reports whether b has n as a word or as text.
func holdsNumber(b []byte, n int64) bool {
	return holdsWord(b, n) || regexp.MustCompile(fmt.Sprintf(`(?i)(^|\D)0*%d(\D|$)|0x0*%[1]x([^\da-f]|$)`, n)).Match(b)
}

// endsAbsoluteZIP reports whether tail, the end of data, has a ZIP's end record
// whose offset leads to its target when counted from the start of the file.
func (f *File) endsAbsoluteZIP(tail []byte, data extent) bool {
	records := []struct {
		magic, target string
		field         int
	}{
		{"PK\x05\x06", "PK\x01\x02", 16}, // the end record, and the central directory
		{"PK\x06\x07", "PK\x06\x06", 8},  // the ZIP64 locator, and the ZIP64 end record
	}
	for _, r := range records {
		for _, rest := range bytes.SplitAfter(tail, []byte(r.magic))[1:] {
			field := r.field - len(r.magic)
			if len(rest) < field+4 {
				continue
			}
			offset := int64(le.Uint32(rest[field:]))
			found, err := f.read("the ZIP", offset, 4)
			if err == nil && offset >= data.start && string(found) == r.target {
				return true
			}
		}
	}
	return false
}
