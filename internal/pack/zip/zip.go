// Package zip reads and rewrites ZIP archives. Wheels and other formats are built on it.
//
// An archive is:
//
//	[a prefix]                      such as the script that launches a jar
//	a local header, then data       for each entry
//	the directory                   each entry's header again, with its offset
//	[the ZIP64 end and its locator] if a count, a size or an offset is too large for the end
//	the end, then a comment
//
// An [Archive] holds the positions of compressed bytes, never the bytes, so an
// entry that does not change goes from one archive to the next as it is stored.
package zip

import (
	"encoding/binary"
	"io"
	"io/fs"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/cuthin/cuthin/internal/splice"
)

var le = binary.LittleEndian

const (
	localMagic     = "PK\x03\x04"
	directoryMagic = "PK\x01\x02"
	endMagic       = "PK\x05\x06"
	end64Magic     = "PK\x06\x06"
	locatorMagic   = "PK\x06\x07"

	localSize, directorySize        = 30, 46
	endSize, end64Size, locatorSize = 22, 56, 20

	// A field that is full stands for a value in the ZIP64 extra field, or in the ZIP64 end.
	full16, full32 = 1<<16 - 1, 1<<32 - 1
	zip64Field     = 1

	flagEncrypted, flagDescriptor, flagUTF8 = 1, 8, 0x800

	// These are the versions of the format that deflate and ZIP64 need.
	version20, version45 = 20, 45
)

// The methods of compression.
const (
	Store   = 0
	Deflate = 8
)

// An Archive is the contents of a ZIP file.
type Archive struct {
	Entries []Entry

	prefix *splice.Plan
	// base is where offsets are counted from. A prefix that was only put before an archive lies before it.
	base    int64
	comment string
	// hasSigningBlock is set for an Android package that is signed outside its entries.
	hasSigningBlock bool
}

// An Entry is a file, a link or a folder. A folder's name ends in a slash.
type Entry struct {
	Name string
	Content
	Modified Time

	creator    uint16 // the system that attributes is meant for
	needs      uint16
	flags      uint16
	internal   uint16
	attributes uint32 // on Unix, the mode in the upper half
	// alignment is a power of two that the data's offset is to stay a multiple of, or 0.
	alignment uint16
	// The extra fields are without the one for ZIP64.
	extra, localExtra, comment string
}

// Content is what an entry holds, as it is stored.
type Content struct {
	Size int64 // once inflated
	// Hash, if set, is spelled as in a wheel's RECORD. Reading the content checks it.
	Hash   string
	Method uint16

	crc            uint32
	from           io.ReaderAt
	at, storedSize int64
}

// Stored returns the compressed bytes.
func (c Content) Stored() *io.SectionReader { return io.NewSectionReader(c.from, c.at, c.storedSize) }

// NewEntry returns a regular Unix file.
func NewEntry(name string, c Content, executable bool, modified Time) Entry {
	const madeOnUnix, regular = 3<<8 | version20, 0o100000
	mode := uint32(0o644)
	if executable {
		mode = 0o755
	}
	return Entry{Name: name, Content: c, creator: madeOnUnix, attributes: (regular | mode) << 16, Modified: modified}.Plain()
}

// Plain returns the entry with no more than its name, contents, mode and time.
// Extra fields hold owners, finer times, and padding.
func (e Entry) Plain() Entry {
	plain := Entry{Name: e.Name, Content: e.Content, Modified: e.Modified, creator: e.creator, attributes: e.attributes, needs: version20}
	if utf8.RuneCountInString(e.Name) != len(e.Name) {
		plain.flags = flagUTF8
	}
	if e.IsDir() {
		plain.Content = Content{}
	}
	return plain
}

// IsDir reports whether the entry is a folder.
func (e Entry) IsDir() bool { return strings.HasSuffix(e.Name, "/") }

// unixMode is 0 for an entry from another system.
func (e Entry) unixMode() uint32 {
	const unix, macOS = 3, 19
	if system := e.creator >> 8; system != unix && system != macOS {
		return 0
	}
	return e.attributes >> 16
}

func (e Entry) isSymlink() bool { return e.unixMode()&0o170000 == 0o120000 }

func (e Entry) permissions() fs.FileMode { return fs.FileMode(e.unixMode()).Perm() }

// A Time is ZIP's time stamp: no zone, steps of two seconds, the years 1980 to 2107.
type Time struct{ date, clock uint16 }

// TimeOf returns the stamp that is nearest to t.
func TimeOf(t time.Time) Time {
	switch t = t.UTC(); {
	case t.Year() < 1980:
		t = time.Date(1980, 1, 1, 0, 0, 0, 0, time.UTC)
	case t.Year() > 2107:
		t = time.Date(2107, 12, 31, 23, 59, 58, 0, time.UTC)
	}
	return Time{
		date:  uint16((t.Year()-1980)<<9 | int(t.Month())<<5 | t.Day()),
		clock: uint16(t.Hour()<<11 | t.Minute()<<5 | t.Second()/2),
	}
}

// takeFields returns an extra field's parts but those with some IDs, and the data of the last that it took.
// Bytes that are too few to be a part are padding, and count as the ID 0.
func takeFields(extra string, ids ...uint16) (kept, taken string) {
	for rest := extra; rest != ""; {
		id, size := uint16(0), len(rest)
		if size >= 4 {
			id = le.Uint16([]byte(rest[:2]))
			size = min(4+int(le.Uint16([]byte(rest[2:4]))), size)
		}
		switch {
		case slices.Contains(ids, id):
			taken = rest[min(4, size):size]
		case len(kept) == len(extra)-len(rest): // nothing was taken so far, so no copy is needed
			kept = extra[:len(kept)+size]
		default:
			kept += rest[:size]
		}
		rest = rest[size:]
	}
	return kept, taken
}
