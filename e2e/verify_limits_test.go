//go:build unix

package e2e

import (
	"archive/tar"
	"archive/zip"
	"io"
	"strings"
	"testing"
)

// Each package only claims its size, so a command that overlooks the limit fills no disk.
func TestEveryCommandRefusesABinaryOverTheLimit(t *testing.T) {
	t.Parallel()
	const claimed = 40 << 30
	for _, input := range []string{"huge.tgz", "image", "huge.zip"} {
		t.Run(input, func(t *testing.T) {
			r := newImageRig(t)
			library := r.fixture("libsample.so")

			var tarred strings.Builder
			r.must(tar.NewWriter(&tarred).WriteHeader(&tar.Header{Name: "huge.so", Size: claimed}))
			tarred.WriteString(library)
			r.write("huge.tgz", compressedWith("gzip", tarred.String()))
			image := r.layout("image")
			image.tag(image.image("amd64", "gzip", tarred.String()))

			const gzipHeader, gzipTrailer = 10, 8
			deflated := compressedWith("gzip", library)
			deflated = deflated[gzipHeader : len(deflated)-gzipTrailer]
			var zipped strings.Builder
			archive := zip.NewWriter(&zipped)
			member, err := archive.CreateRaw(&zip.FileHeader{
				Name:               "huge.so",
				Method:             zip.Deflate,
				Flags:              8, // the sizes follow the data
				CompressedSize64:   uint64(len(deflated)),
				UncompressedSize64: claimed,
			})
			r.must(err)
			_, err = io.WriteString(member, deflated)
			r.must(err)
			r.must(archive.Close())
			r.write("huge.zip", zipped.String())

			for _, said := range r.allRefuse(input) {
				r.says(said, "huge.so", "limit")
			}
		})
	}
}
