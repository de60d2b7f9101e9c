// Package stamp is the format of the record that thinning leaves in a linked file.
//
// A stamp has a fixed size, so that thinning again can replace it where it lies.
package stamp

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

const (
	// Magic is how a stamp of any version starts.
	Magic = "cuthin\x00S"
	// Size is the size of a stamp in bytes.
	Size = 268

	// ELFSection holds one note, whose name is the stamp.
	ELFSection = ".note.cuthin.gpus"
	// PESection holds only the stamp.
	PESection = ".cuthin"

	version = 1
)

var le = binary.LittleEndian

// A Stamp says what a file was thinned for.
type Stamp struct {
	// Presumed is set if an earlier run emptied fatbins and left no stamp. Lost then also holds GPUs that only may have lost kernels.
	Presumed bool
	// Named holds the GPUs that were named. It is empty if entries were chosen by their own names, as in pruning.
	Named Set
	// Lost holds each GPU that some fatbin had something for, and now has nothing for.
	Lost Set
}

type record struct {
	Magic    [8]byte // 0x000
	Version  uint8   // 0x008
	Stamp            // 0x009
	Checksum uint32  // 0x104 CRC-32 of all that comes before
	End      uint32  // 0x108 zero, since the name of a note must end so
}

const checksumAt = 0x104

// Encode returns the stamp's bytes.
func (s Stamp) Encode() []byte {
	b, _ := binary.Append(nil, le, record{Magic: [8]byte([]byte(Magic)), Version: version, Stamp: s}) // its size is fixed
	le.PutUint32(b[checksumAt:], crc32.ChecksumIEEE(b[:checksumAt]))
	return b
}

// ErrDamaged is the error for bytes that stand where a stamp should, and are none.
var ErrDamaged = errors.New("its stamp is damaged")

// Decode reads a stamp.
func Decode(b []byte) (Stamp, error) {
	if len(b) < len(Magic)+1 || string(b[:len(Magic)]) != Magic {
		return Stamp{}, ErrDamaged
	}
	found := b[len(Magic)]
	if found > version {
		return Stamp{}, fmt.Errorf("its stamp has version %d, which needs a newer cuthin", found)
	}
	var r record
	_, err := binary.Decode(b, le, &r)
	if err != nil || !bytes.Equal(r.Encode(), b) {
		return Stamp{}, ErrDamaged
	}
	return r.Stamp, nil
}
