//go:build unix

package e2e

import (
	"archive/zip"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"testing"
)

const zipLocalHeaderSize = 30

// storedZIP stores files uncompressed. extra gives a local header's extra field, from the offset that it starts at.
func (r imageRig) storedZIP(files fileSet, extra func(offset int) []byte) string {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	for _, name := range files.names() {
		data := files[name].Data
		r.must(archive.Flush())
		header := &zip.FileHeader{
			Name:               name,
			ReaderVersion:      10,
			CRC32:              crc32.ChecksumIEEE([]byte(data)),
			CompressedSize64:   uint64(len(data)),
			UncompressedSize64: uint64(len(data)),
			Extra:              extra(out.Len() + zipLocalHeaderSize + len(name)),
		}
		member, err := archive.CreateRaw(header)
		r.must(err)
		_, err = io.WriteString(member, data)
		r.must(err)
		header.Extra = nil // the directory gets no padding
	}
	r.must(archive.Close())
	return out.String()
}

// A reader maps such members into memory, and fails or copies them if they are not aligned.
func TestZIPKeepsStoredMembersAligned(t *testing.T) {
	t.Parallel()
	le := binary.LittleEndian
	gap := func(offset, alignment int) int { return (alignment - offset%alignment) % alignment }
	for style, padding := range map[string]func(offset, alignment int) []byte{
		"PyTorch": func(offset, alignment int) []byte {
			size := gap(offset+4, alignment)
			return append(le.AppendUint16([]byte("FB"), uint16(size)), strings.Repeat("Z", size)...)
		},
		"zipalign": func(offset, alignment int) []byte { return make([]byte, gap(offset, alignment)) },
		"apksigner": func(offset, alignment int) []byte {
			size := gap(offset+6, alignment)
			field := le.AppendUint16([]byte{0x35, 0xd9}, uint16(2+size))
			return append(le.AppendUint16(field, uint16(alignment)), make([]byte, size)...)
		},
	} {
		for _, alignment := range []int{4, 64, 4096} {
			t.Run(fmt.Sprint(style, "/", alignment), func(t *testing.T) {
				r := newImageRig(t)
				files := fileSet{
					"m/a.txt":    {Data: "odd"},
					"m/k.fatbin": {Data: r.fixture("family.fatbin")},
					"m/k.ptx":    {Data: ptxFor("100") + "\n"},
					"m/w1":       {Data: strings.Repeat("1", 4097)},
					"m/w22":      {Data: strings.Repeat("2", 70)},
					"m/z.fatbin": {Data: r.fixture("family.fatbin")},
				}
				r.write("in.zip", r.storedZIP(files, func(offset int) []byte { return padding(offset, alignment) }))
				r.cuthin(0, "thin in.zip --arch 80 --loose -o out.zip")
				for _, archive := range []string{"in.zip", "out.zip"} {
					for _, member := range r.openZIP(archive).File {
						offset, err := member.DataOffset()
						r.must(err)
						if member.Method != zip.Store || offset%int64(alignment) != 0 {
							t.Fatalf("%s/%s starts at %d, with method %d", archive, member.Name, offset, member.Method)
						}
					}
				}
				thinned := packedFile{Data: r.thinAlone("family.fatbin", "80")}
				want := files.without("m/k.ptx").with(fileSet{"m/k.fatbin": thinned, "m/z.fatbin": thinned})
				r.sameFiles("the members", unpackZIP(r, "out.zip"), want)
				r.run("unzip", "-tq out.zip")
				r.cuthin(0, "verify in.zip out.zip --arch 80")
			})
		}
	}
}

// A jar that runs as a program starts with a script. Its offsets count from
// the script if zip -A has adjusted them, and otherwise from the first member.
func TestZIPKeepsItsPrefixAndComment(t *testing.T) {
	t.Parallel()
	const script, comment = "#!/bin/sh\nexec java -jar \"$0\" \"$@\"\n", "built on a Tuesday"
	for name, c := range map[string]struct {
		prefix   string
		adjusted bool
	}{
		"no script":  {"", true},
		"adjusted":   {script, true},
		"unadjusted": {script, false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newImageRig(t)
			var jar strings.Builder
			jar.WriteString(c.prefix)
			archive := zip.NewWriter(&jar)
			if c.adjusted {
				archive.SetOffset(int64(len(c.prefix)))
			}
			r.must(archive.SetComment(comment))
			r.addToZIP(archive, plainFiles.with(fileSet{"k.fatbin": {Data: r.fixture("family.fatbin")}}))
			r.must(archive.Close())
			r.write("in.jar", jar.String())

			r.says(r.cuthin(0, "inspect in.jar").Stdout, "k.fatbin")
			r.cuthin(0, "check in.jar --arch 86")
			r.cuthin(0, "thin in.jar --arch 80 -o out.jar")
			out := r.read("out.jar")
			r.equal("the start", out[:len(c.prefix)+4], c.prefix+"PK\x03\x04")
			r.equal("the comment", r.openZIP("out.jar").Comment, comment)
			want := plainFiles.with(fileSet{"k.fatbin": {Data: r.thinAlone("family.fatbin", "80")}})
			r.sameFiles("the members", unpackZIP(r, "out.jar"), want)
			if c.adjusted {
				r.run("unzip", "-tq out.jar") // which warns of offsets that are not adjusted
			}
			r.cuthin(0, "verify in.jar out.jar --arch 80")

			r.write("comment.jar", strings.Replace(out, "Tuesday", "Mondays", 1))
			r.cuthin(1, "verify in.jar comment.jar --arch 80")
			if c.prefix != "" {
				r.write("script.jar", strings.Replace(out, "exec java", "exec lava", 1))
				r.cuthin(1, "verify in.jar script.jar --arch 80")
			}
		})
	}
}

// A reader that streams goes by the local headers, and others by the directory, so they would unpack different files.
func TestZIPWhoseLocalHeaderDisagreesIsRefused(t *testing.T) {
	t.Parallel()
	for _, member := range []string{"k.fatbin", "notes.txt"} {
		for field, offset := range map[string]int{"method": 8, "checksum": 14, "size": 22, "name": zipLocalHeaderSize} {
			t.Run(member+"/"+field, func(t *testing.T) {
				r := newImageRig(t)
				files := fileSet{"k.fatbin": {Data: r.fixture("family.fatbin")}, "notes.txt": {Data: "some words"}}
				sound := r.storedZIP(files, func(int) []byte { return nil })
				header := strings.Index(sound, member) - zipLocalHeaderSize
				r.write("bad.zip", flippedAt(sound, header+offset))
				for _, said := range r.allRefuse("bad.zip") {
					r.says(said, member)
				}
			})
		}
	}
}
