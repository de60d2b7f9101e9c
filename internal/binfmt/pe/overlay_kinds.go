package pe

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
)

// A program may keep an overlay's offset in its code, where nothing shows it. So
// only these kinds are taken not to care where they lie. The readers of each
// search for it, and all its offsets count from its own start.
//
// NSIS, Inno Setup and .NET's single files are not among them: the first has a
// checksum of the whole program, and the others keep the offset in the program.

// appended is an overlay, with the bytes near its two ends.
type appended struct {
	extent
	head, tail []byte
}

// findsItself reports whether all of the data, but for padding, is one archive of a known kind.
func (f *File) findsItself(data appended) bool {
	return f.isRelativeZIP(data) || isPyInstallerArchive(data) || is7z(data)
}

// startsAt reports whether only zeros come before offset.
func (a appended) startsAt(offset int64) bool {
	skip := offset - a.start
	return 0 <= skip && skip <= int64(len(a.head)) && isPadding(a.head[:skip])
}

// endsAt reports whether only zeros follow offset, as they do once a file has been signed.
func (a appended) endsAt(offset int64) bool {
	rest := a.end - offset
	return 0 <= rest && rest <= int64(len(a.tail)) && isPadding(a.tail[int64(len(a.tail))-rest:])
}

// last returns the last record that starts with magic, and its offset in the file.
func (a appended) last(magic string, size int) (record []byte, offset int64, ok bool) {
	i := bytes.LastIndex(a.tail, []byte(magic))
	if i < 0 || len(a.tail)-i < size {
		return nil, 0, false
	}
	return a.tail[i : i+size], a.end - int64(len(a.tail)-i), true
}

func isPadding(b []byte) bool { return len(bytes.Trim(b, "\x00")) == 0 }

// isRelativeZIP works back from a ZIP's end record, past its central directory, to where it counts from.
func (f *File) isRelativeZIP(data appended) bool {
	const endSize, end64Size, locatorSize = 22, 56, 20
	end, at, ok := data.last("PK\x05\x06", endSize)
	if !ok || !data.endsAt(at+endSize+int64(le.Uint16(end[20:]))) {
		return false
	}
	directorySize := int64(le.Uint32(end[12:]))
	directoryOffset := int64(le.Uint32(end[16:]))
	if end64, at64, ok := data.last("PK\x06\x06", end64Size); ok && at64+end64Size+locatorSize == at {
		at = at64
		directorySize = int64(le.Uint64(end64[40:]))
		directoryOffset = int64(le.Uint64(end64[48:]))
	}
	start := at - directorySize - directoryOffset
	if !data.startsAt(start) {
		return false
	}
	first, err := f.read("the ZIP", start, 4)
	return err == nil && string(first) == "PK\x03\x04"
}

// isPyInstallerArchive looks for the "cookie" that ends such an archive and gives its length.
func isPyInstallerArchive(data appended) bool {
	const cookieSize = 88
	cookie, at, ok := data.last("MEI\x0c\x0b\x0a\x0b\x0e", cookieSize)
	end := at + cookieSize
	return ok && data.endsAt(end) && data.startsAt(end-int64(binary.BigEndian.Uint32(cookie[8:])))
}

// is7z looks for the header that starts a 7z archive and says where it ends.
// The settings of a self-extractor may come first.
func is7z(data appended) bool {
	const headerSize = 32
	i := bytes.Index(data.head, []byte("7z\xbc\xaf\x27\x1c"))
	if i < 0 || len(data.head)-i < headerSize {
		return false
	}
	header := data.head[i : i+headerSize]
	before := bytes.Trim(data.head[:i], "\x00\r\n\ufeff")
	isSettings := bytes.HasPrefix(before, []byte(";!@Install@!UTF-8!")) && bytes.HasSuffix(before, []byte(";!@InstallEnd@!"))
	end := data.start + int64(i) + headerSize + int64(le.Uint64(header[12:])) + int64(le.Uint64(header[20:]))
	return (len(before) == 0 || isSettings) && crc32.ChecksumIEEE(header[12:]) == le.Uint32(header[8:]) && data.endsAt(end)
}
