//go:build corpus && unix

package e2e

import (
	"archive/tar"
	"archive/zip"
	"bufio"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// scaled returns a benchmark's size, or a hundredth of it under -short.
func scaled(size int) int {
	if testing.Short() {
		return size / 100
	}
	return size
}

// BenchmarkSharedLayerAgainstOneTag thins eight images that share their large layer, against one of them.
func BenchmarkSharedLayerAgainstOneTag(b *testing.B) {
	var text strings.Builder
	for i := range scaled(3_000_000) {
		fmt.Fprintln(&text, i*i)
	}
	shared := tarOf(b, tarFile("lib.so", string(wheelFixture(b, "libsample.so"))), tarFile("text", text.String()))
	thinTags := func(count int) contender {
		layout := ociLayout{b, filepath.Join(b.TempDir(), "image")}
		var images []descriptor
		for i := range count {
			image := layout.image("amd64", "gzip", shared, tarOf(b, tarFile("app", fmt.Sprint(i))))
			layout.tag(image)
			image.Annotations = map[string]string{ociTag: fmt.Sprint("t", i)}
			images = append(images, image)
		}
		index := imageDocument{SchemaVersion: 2, Manifests: images}
		testkit.WriteFile(b, filepath.Join(layout.dir, "index.json"), jsonOf(index))
		return contender{thinCommand(b, layout.dir, "86")}
	}
	race(b, thinTags(8), thinTags(1))
}

// BenchmarkRecordsUnderManyLayers thins 40 tiny layers that lie over many records, against 4.
func BenchmarkRecordsUnderManyLayers(b *testing.B) {
	var records []tarMember
	for i := range scaled(200) {
		var rows strings.Builder
		for k := range 500 {
			fmt.Fprintf(&rows, "p%d/f%d.py,sha256=%s,100\n", i, k, strings.Repeat("A", 43))
		}
		records = append(records, tarFile(fmt.Sprintf("p%d-1.dist-info/RECORD", i), rows.String()))
	}
	thinLayers := func(count int) contender {
		layers := []string{tarOf(b, records...)}
		for i := range count {
			layers = append(layers, tarOf(b, tarFile(fmt.Sprintf("l%d.fatbin", i), string(wheelFixture(b, "family.fatbin")))))
		}
		layout := ociLayout{b, filepath.Join(b.TempDir(), "image")}
		layout.tag(layout.image("amd64", "gzip", layers...))
		return contender{thinCommand(b, layout.dir, "86")}
	}
	race(b, thinLayers(40), thinLayers(4))
}

// BenchmarkMillionMembers times inspect and verify against thin, on archives of tiny files and one library.
func BenchmarkMillionMembers(b *testing.B) {
	// The aim is 512 MiB. What misses it is held near its present peak, so that it cannot grow unseen.
	mostMemory := map[string]float64{
		"thin tar": 512, "inspect tar": 512, "verify tar": 600,
		"thin zip": 1900, "inspect zip": 512, "verify zip": 1550,
	}
	for _, format := range []string{"tar", "zip"} {
		b.Run(format, func(b *testing.B) {
			dir := b.TempDir()
			input, output := filepath.Join(dir, "in."+format), filepath.Join(dir, "out."+format)
			if err := writeManyMembers(input, scaled(1_000_000), wheelFixture(b, "libsample.so")); err != nil {
				b.Fatal(err)
			}
			cuthin := testkit.Cuthin(b)
			testkit.Run(b, dir, cuthin, "thin", input, "--arch", "90", "-o", output)
			thin := contender{thinCommand(b, input, "90")}
			inspect := contender{{cuthin, "inspect", input}}
			verify := contender{{cuthin, "verify", input, output, "--arch", "90"}}
			b.Run("inspect", func(b *testing.B) { race(b, inspect, thin) })
			b.Run("verify", func(b *testing.B) { race(b, verify, thin) })
			for _, command := range []contender{thin, inspect, verify} {
				name := command[0][1] + " " + format
				if peak := command.peak(b); peak > mostMemory[name] {
					b.Errorf("%s held %.0f MiB, and the bound is %.0f", name, peak, mostMemory[name])
				}
			}
		})
	}
}

// writeManyMembers writes a tar or a ZIP archive, by the ending of path. The library is its last member.
func writeManyMembers(path string, count int, library []byte) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	defer file.Close()
	out := bufio.NewWriter(file)

	var archive io.Closer
	var create func(name string, size int) (io.Writer, error)
	if filepath.Ext(path) == ".zip" {
		w := zip.NewWriter(out)
		archive = w
		create = func(name string, _ int) (io.Writer, error) { return w.CreateHeader(&zip.FileHeader{Name: name}) }
	} else {
		w := tar.NewWriter(out)
		archive = w
		create = func(name string, size int) (io.Writer, error) {
			return w, w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: int64(size)})
		}
	}

	for i := range count {
		name := fmt.Sprintf("site-packages/package%04d/module%07d.py", i/1000, i)
		data := fmt.Appendf(nil, "ANSWER = %d\n", i)
		if i == count-1 {
			name, data = "site-packages/libsample.so", library
		}
		member, err := create(name, len(data))
		if err != nil {
			return err
		}
		if _, err := member.Write(data); err != nil {
			return err
		}
	}
	if err := archive.Close(); err != nil {
		return err
	}
	return out.Flush()
}
