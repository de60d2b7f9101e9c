package pack

import (
	"bytes"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/device/scan"
)

// An Apptainer image has its magic after a line that launches it.
const (
	sifMagic   = "SIF_MAGIC"
	sifMagicAt = 32
)

// unopened lists the packages that cuthin does not look into, by their first
// bytes where those are enough, and else by the endings of their names.
var unopened = []struct {
	magic  string
	ending string
	advice string
}{
	{"!<arch>\ndebian-binary", "", "a Debian package, which is not opened; unpack it with dpkg-deb -x"},
	{"\xed\xab\xee\xdb", "", "an RPM package, which is not opened; unpack it with rpm2cpio and cpio"},
	{"\xfd7zXZ\x00", "", "compressed with xz, which is not opened; unpack it with xz -d"},
	{"BZh91AY&SY", "", "compressed with bzip2, which is not opened; unpack it with bzip2 -d"},
	{"7z\xbc\xaf\x27\x1c", "", "a 7-Zip archive, which is not opened; unpack it with 7z x"},
	{"Rar!\x1a\x07", "", "a RAR archive, which is not opened; unpack it with unrar x"},
	{"070701", "", "a cpio archive, which is not opened; unpack it with cpio -i"},
	{"\x04\x22\x4d\x18", "", "compressed with LZ4, which is not opened; unpack it with lz4 -d"},
	{sifMagic, "", "an Apptainer image, which is not opened; thin the image that it was built from, or unpack it with apptainer build --sandbox"},
	{"hsqs", "", "a SquashFS file system, which is not opened; unpack it with unsquashfs"},
}

// nestedEndings name the packages that cuthin opens, but not within another.
var nestedEndings = strings.Fields(".whl .conda .zip .jar .war .nupkg .egg .tar .tgz .tar.gz .tar.zst .tzst /oci-layout")

// Unopened returns, for a package that cuthin never looks into, what it is and
// how to unpack it, as words that can follow "it is". For any other file it returns "".
func Unopened(name string, head []byte) string {
	switch {
	case bytes.HasPrefix(head, []byte("BZh")) && len(head) > 3:
		head = slices.Concat([]byte("BZh9"), head[4:]) // the digit is the block size
	case len(head) > sifMagicAt && bytes.HasPrefix(head[sifMagicAt:], []byte(sifMagic)):
		head = head[sifMagicAt:]
	}
	for _, kind := range unopened {
		if bytes.HasPrefix(head, []byte(kind.magic)) && strings.HasSuffix(name, kind.ending) {
			return kind.advice
		}
	}
	return ""
}

// UnopenedMember is [Unopened] for a member of a package, where no other package is opened.
func UnopenedMember(m *Member, head []byte) string {
	name := "/" + strings.ToLower(m.Name)
	advice := Unopened(name, head)
	switch {
	case m.Kind == Trailer:
		return "data after the archive's end mark, which is not opened; if archives were joined, unpack them with tar -i"
	case advice == "" && !scan.Sniff(head) && slices.ContainsFunc(nestedEndings, func(ending string) bool { return strings.HasSuffix(name, ending) }):
		return "a package within a package, which is not opened; give it to cuthin by itself"
	}
	return advice
}
