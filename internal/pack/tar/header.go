package tar

import (
	"archive/tar"
	"bytes"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/internal/pack"
)

// An archive is made of 512-byte blocks. Each member is:
//
//	[a PAX or GNU header and its data]...   long names, attributes, exact times
//	the header proper                       name, mode, owner, size, checksum, type
//	[the map of a sparse file]
//	the data, padded to a whole block
//
// Two blocks of zeros end the archive.
const (
	blockSize  = 512
	sizeAt     = 124
	sizeEnd    = 136
	checksumAt = 148
	typeAt     = 156
	// maxOctal is the largest size that the header proper holds in digits.
	maxOctal = 1<<33 - 1
)

// A Header is what the archive says of one member.
type Header = tar.Header

// An Entry is one member of any type, as it lies in the archive. The last entry is the end mark, and all that follows it.
type Entry struct {
	Header
	// Member is nil for an end mark that only zeros follow.
	Member *pack.Member
	// Raw is the member's headers, as they are stored.
	Raw []byte
	// Offset and End say where the headers start and the padding ends, in the uncompressed archive.
	Offset, End int64

	proper int   // where the header proper lies in Raw
	stored int64 // how much data follows Raw
	zeros  int64 // how many the end mark has
}

// Clean returns a member's name as a path from the top, with no leading slash.
func Clean(name string) string { return path.Clean("/" + name)[1:] }

// IsFile reports whether the member is a regular file with contents of its own.
func (e *Entry) IsFile() bool {
	return e.Typeflag == tar.TypeReg || e.Typeflag == tar.TypeCont || e.Typeflag == tar.TypeGNUSparse
}

var kinds = map[byte]pack.Kind{
	tar.TypeDir: pack.Folder, tar.TypeSymlink: pack.Symlink, tar.TypeLink: pack.HardLink, tar.TypeXGlobalHeader: pack.Other,
}

// describedElsewhere holds the PAX records that stand for other fields of a header, and the times that no unpacking restores.
var describedElsewhere = []string{"path", "linkpath", "size", "uid", "gid", "uname", "gname", "mtime", "atime", "ctime"}

// describe returns the entry as a member of an archive, without its contents.
func (e *Entry) describe(a Archive) *pack.Member {
	m := &pack.Member{Name: Clean(e.Name), At: e.Offset, Link: e.Linkname}
	m.Path = a.Path + "/" + m.Name
	kind, known := kinds[e.Typeflag]
	switch {
	case a.Layered && strings.HasPrefix(path.Base(m.Name), pack.WhiteoutPrefix):
		m.Kind = pack.Whiteout
	case e.IsFile():
		m.Size = e.Size
		m.Link = ""
	case kind == pack.HardLink:
		m.Kind = kind
		m.Link = Clean(e.Linkname)
	case known:
		m.Kind = kind
	default:
		m.Kind = pack.Special
	}

	var more []string
	for key, value := range e.PAXRecords {
		if !slices.Contains(describedElsewhere, key) && !strings.HasPrefix(key, sparsePrefix) {
			more = append(more, fmt.Sprintf(", %s=%q", key, value))
		}
	}
	slices.Sort(more)
	if spelled := strings.TrimSuffix(strings.TrimPrefix(e.Name, "./"), "/"); spelled != m.Name && spelled != "." {
		more = append(more, fmt.Sprintf(", spelled %q", e.Name))
	}
	if m.Kind == pack.Special {
		more = append(more, fmt.Sprintf(", type %q, device %d:%d", e.Typeflag, e.Devmajor, e.Devminor))
	}
	m.About = fmt.Sprintf("%v of %d:%d (%s:%s) at %d.%09d%s",
		e.FileInfo().Mode(), e.Uid, e.Gid, e.Uname, e.Gname, e.ModTime.Unix(), e.ModTime.Nanosecond(), strings.Join(more, ""))
	return m
}

// IsSparse reports whether the member is stored without its holes.
func (e *Entry) IsSparse() bool {
	for key := range e.PAXRecords {
		if strings.HasPrefix(key, sparsePrefix) {
			return true
		}
	}
	return e.Typeflag == tar.TypeGNUSparse
}

const sparsePrefix = "GNU.sparse."

// measure finds the header proper and the stored size, which archive/tar has checked but does not tell.
func (e *Entry) measure() {
	extensions := []byte{tar.TypeXHeader, tar.TypeGNULongName, tar.TypeGNULongLink}
	for slices.Contains(extensions, e.Raw[e.proper+typeAt]) {
		e.proper += blockSize + int(padded(number(e.Raw[e.proper+sizeAt:e.proper+sizeEnd])))
	}
	size := number(e.Raw[e.proper+sizeAt : e.proper+sizeEnd])
	if exact, err := strconv.ParseInt(e.PAXRecords["size"], 10, 64); err == nil {
		size = exact
	}
	switch e.Typeflag {
	case tar.TypeLink, tar.TypeSymlink, tar.TypeChar, tar.TypeBlock, tar.TypeDir, tar.TypeFifo, tar.TypeXGlobalHeader:
	case tar.TypeGNUSparse:
		e.stored = size
	default:
		e.stored = size - int64(len(e.Raw)-e.proper-blockSize) // less a sparse map, which counts as data
	}
	e.End = e.Offset + padded(int64(len(e.Raw))+e.stored)
}

// number reads a numeric field, which is octal, or binary if its top bit is set.
func number(field []byte) (n int64) {
	if field[0]&0x80 == 0 {
		digits, _, _ := strings.Cut(strings.Trim(string(field), " \x00"), "\x00")
		n, _ = strconv.ParseInt(digits, 8, 64) // an empty field is 0
		return n
	}
	for _, b := range field[1:] {
		n = n<<8 | int64(b)
	}
	return n
}

func padded(size int64) int64 { return size + -size&(blockSize-1) }

// Padding returns the zeros that follow size bytes of a member.
func Padding(size int64) []byte { return make([]byte, padded(size)-size) }

func checksum(block []byte) (sum int64) {
	for i, b := range block[:blockSize] {
		if i >= checksumAt && i < typeAt {
			b = ' '
		}
		sum += int64(b)
	}
	return sum
}

// isHeader reports whether data starts with a member's header.
func isHeader(data []byte) bool {
	return len(data) >= blockSize && number(data[checksumAt:typeAt]) == checksum(data)
}

// Resized returns the headers for the same file with size bytes of other contents.
// Where it can, it changes only the digits, so that fields we do not know survive.
func (e *Entry) Resized(size int64) ([]byte, error) {
	if e.IsSparse() || e.PAXRecords["size"] != "" || size > maxOctal {
		h := e.Header
		h.Typeflag, h.Size, h.Format, h.PAXRecords = tar.TypeReg, size, tar.FormatPAX, maps.Clone(h.PAXRecords)
		maps.DeleteFunc(h.PAXRecords, func(key, _ string) bool { return key == "size" || strings.HasPrefix(key, sparsePrefix) })
		return Encode(&h)
	}
	raw := bytes.Clone(e.Raw)
	block := raw[e.proper:]
	copy(block[sizeAt:], fmt.Sprintf("%011o\x00", size))
	copy(block[checksumAt:], fmt.Sprintf("%06o\x00 ", checksum(block)))
	return raw, nil
}

// Whiteout returns a member that, in a layer, hides whatever lower layers have under this one's name.
func (e *Entry) Whiteout() ([]byte, error) {
	folder, name := path.Split(e.Name)
	return Encode(&Header{Typeflag: tar.TypeReg, Name: folder + pack.WhiteoutPrefix + name, ModTime: e.ModTime})
}

// Encode returns the blocks that come before a member's data.
func Encode(h *Header) ([]byte, error) {
	var raw bytes.Buffer
	err := tar.NewWriter(&raw).WriteHeader(h)
	return raw.Bytes(), err
}
