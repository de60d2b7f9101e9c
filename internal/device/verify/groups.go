package verify

import (
	"bytes"
	"cmp"
	"fmt"
	"io"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/splice"
)

// sameMember compares two members of concatenated entries. Their stored bytes do not settle it,
// since each member's code depends on the whole group.
func (p *pair) sameMember(a, b fatbin.Entry) (recompressed bool, err error) {
	before, err1 := describeMember(p.a.R, a)
	after, err2 := describeMember(p.b.R, b)
	if err := cmp.Or(err2, err1); err != nil {
		return false, err
	}
	if !bytes.Equal(before, after) {
		return false, fmt.Errorf("the %v entry in the concatenated entry at %#x is not the original's", b, b.Group)
	}
	if a.Size != b.Size {
		return true, nil
	}
	n, err := splice.FirstDifference(p.a.R, a.Offset, p.b.R, b.Offset, a.Size)
	return n >= 0, err
}

// describeMember returns a member's header and code, and its group's header without the sizes and the compression.
func describeMember(r io.ReaderAt, member fatbin.Entry) ([]byte, error) {
	const compressionFlags = 0xa0 // bits 13 and 15 of the flags at 0x28
	var group [0x38]byte
	if err := splice.ReadFull(r, group[:], member.Group); err != nil {
		return nil, err
	}
	clear(group[0x04:0x14])
	group[0x29] &^= compressionFlags
	entry, err := member.Recode(r, fatbin.Raw, "")
	return append(entry, group[:]...), err
}
