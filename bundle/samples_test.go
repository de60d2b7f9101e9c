package bundle

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/internal/testkit"
	"github.com/cuthin/cuthin/thin"
)

const (
	libraryName = "demo/scale.fatbin"
	cubinName   = "demo/kernel.cubin"
	notesName   = "demo/notes.txt"
	wheelName   = "demo-1.0-py3-none-linux_x86_64.whl"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// sampleCode returns a fatbin and its third cubin, which is for sm_80 and ends with its program headers.
func sampleCode(t *testing.T) (library, cubin []byte) {
	library = testkit.ReadFile(t, testkit.Path(t, "testdata", "bin", "scale.fatbin"))
	const magic, headerSize = "\x7fELF", 56
	cubin = append([]byte(magic), bytes.Split(library, []byte(magic))[3]...)
	offset := binary.LittleEndian.Uint64(cubin[32:])
	count := binary.LittleEndian.Uint16(cubin[56:])
	return library, cubin[:offset+headerSize*uint64(count)]
}

// sampleFiles returns those of a wheel, which every format can hold.
func sampleFiles(t *testing.T) fs.FS {
	library, cubin := sampleCode(t)
	contents := map[string][]byte{
		libraryName:                   library,
		cubinName:                     cubin,
		notesName:                     []byte("some notes\n"),
		"demo-1.0.dist-info/METADATA": []byte("Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"),
		"demo-1.0.dist-info/WHEEL":    []byte("Wheel-Version: 1.0\nTag: py3-none-linux_x86_64\n"),
	}
	files := fstest.MapFS{}
	var rows []byte
	for _, name := range slices.Sorted(maps.Keys(contents)) {
		files[name] = &fstest.MapFile{Data: contents[name], Mode: 0o644}
		rows = fmt.Appendf(rows, "%s,%s,%d\n", name, records.HashOf(contents[name]), len(contents[name]))
	}
	const record = "demo-1.0.dist-info/RECORD"
	files[record] = &fstest.MapFile{Data: append(rows, record+",,\n"...), Mode: 0o644}
	return files
}

// A sampleFormat is a kind of package, and the function that thins it.
type sampleFormat struct {
	name, fileName string
	write          func(t *testing.T, path string, files fs.FS)
	byWheels       bool
}

var sampleFormats = []sampleFormat{
	{name: "folder", fileName: "app", write: writeFolder},
	{name: "tar.gz", fileName: "app.tar.gz", write: writeTarGz},
	{name: "zip", fileName: "app.zip", write: writeZIP},
	{name: "wheel", fileName: wheelName, write: writeZIP},
	{name: "wheels", fileName: wheelName, write: writeZIP, byWheels: true},
	{name: "image", fileName: "image", write: writeImage(`"diff_ids": [%q]`)},
}

// thin thins the sample for sm_80, into a new folder. A file that failed counts as an error.
func (f sampleFormat) thin(t *testing.T) (out string, err error) {
	in := filepath.Join(t.TempDir(), f.fileName)
	f.write(t, in, sampleFiles(t))
	gpus, err := fatbin.Parser{}.Parse("80")
	must(t, err)
	out = t.TempDir()
	keep := thin.Options{Targets: gpus}
	if f.byWheels {
		_, err = Wheels(t.Context(), []string{in}, WheelOptions{Thin: keep, Loose: true, Output: out})
		return out, err
	}
	result, err := Thin(t.Context(), in, Options{Thin: keep, Loose: true, Output: filepath.Join(out, f.fileName)})
	if err == nil && len(result.Failed) > 0 {
		err = result.Failed[0].Err
	}
	return out, err
}

func writeFolder(t *testing.T, path string, files fs.FS) { must(t, os.CopyFS(path, files)) }

func writeZIP(t *testing.T, path string, files fs.FS) {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	must(t, w.AddFS(files))
	must(t, w.Close())
	testkit.WriteFile(t, path, out.Bytes())
}

func tarOf(t *testing.T, files fs.FS) []byte {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	must(t, w.AddFS(files))
	must(t, w.Close())
	return out.Bytes()
}

func writeTarGz(t *testing.T, path string, files fs.FS) {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	w.Write(tarOf(t, files)) // Close tells of a fault
	must(t, w.Close())
	testkit.WriteFile(t, path, out.Bytes())
}

// writeImage makes a layout with one layer. diffIDs is the format of the field that lists its digest.
func writeImage(diffIDs string) func(*testing.T, string, fs.FS) {
	return func(t *testing.T, path string, files fs.FS) {
		digest := func(data string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(data))) }
		put := func(kind, data string) string {
			testkit.WriteFile(t, filepath.Join(path, "blobs", "sha256", digest(data)), data)
			const descriptor = `{"mediaType": "application/vnd.oci.image.%s", "digest": "sha256:%s", "size": %d}`
			return fmt.Sprintf(descriptor, kind, digest(data), len(data))
		}
		layer := string(tarOf(t, files))
		rootfs := fmt.Sprintf(diffIDs, "sha256:"+digest(layer))
		config := put("config.v1+json", `{"architecture": "amd64", "os": "linux", "rootfs": {"type": "layers", `+rootfs+`}}`)
		manifest := put("manifest.v1+json", `{"schemaVersion": 2, "config": `+config+`, "layers": [`+put("layer.v1.tar", layer)+`]}`)
		testkit.WriteFile(t, filepath.Join(path, "index.json"), `{"schemaVersion": 2, "manifests": [`+manifest+`]}`)
		testkit.WriteFile(t, filepath.Join(path, "oci-layout"), `{"imageLayoutVersion": "1.0.0"}`)
	}
}
