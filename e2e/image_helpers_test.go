//go:build unix

package e2e

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/cuthin/cuthin/internal/testkit"
)

// These helpers make and read images with none of cuthin's own code.

const (
	ociManifest = "application/vnd.oci.image.manifest.v1+json"
	ociIndex    = "application/vnd.oci.image.index.v1+json"
	ociConfig   = "application/vnd.oci.image.config.v1+json"
	ociLayer    = "application/vnd.oci.image.layer.v1.tar"
	ociTag      = "org.opencontainers.image.ref.name"
)

type descriptor struct {
	MediaType   string            `json:"mediaType"`
	Digest      string            `json:"digest"`
	Size        int64             `json:"size"`
	Platform    map[string]string `json:"platform,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

// An imageDocument is a manifest or an index.
type imageDocument struct {
	SchemaVersion int               `json:"schemaVersion"`
	MediaType     string            `json:"mediaType,omitempty"`
	Config        *descriptor       `json:"config,omitempty"`
	Layers        []descriptor      `json:"layers,omitempty"`
	Manifests     []descriptor      `json:"manifests,omitempty"`
	Annotations   map[string]string `json:"annotations,omitempty"`
}

// An ociLayout is a folder of images.
type ociLayout struct {
	testing.TB
	dir string
}

func (l ociLayout) must(err error) {
	l.Helper()
	if err != nil {
		l.Fatal(err)
	}
}

func (l ociLayout) blobPath(digest string) string {
	return filepath.Join(l.dir, "blobs", strings.Replace(digest, ":", "/", 1))
}

func (l ociLayout) put(mediaType, data string) descriptor {
	d := descriptor{MediaType: mediaType, Digest: "sha256:" + treeHash(data), Size: int64(len(data))}
	testkit.WriteFile(l, l.blobPath(d.Digest), data)
	return d
}

func jsonOf(value any) string {
	text, _ := json.Marshal(value) // of plain structs and maps
	return string(text)
}

func imageConfig(arch string, diffIDs []string) string {
	history := strings.Repeat(`{"created_by": "RUN make && make install <x>"}, `, len(diffIDs))
	return fmt.Sprintf(`{"architecture": %q, "os": "linux", "unknown": [1], "config": {"Env": ["A=b"]}, "history": [%s{"empty_layer": true}], "rootfs": {"type": "layers", "diff_ids": %s}}`,
		arch, history, jsonOf(diffIDs))
}

func (l ociLayout) manifest(arch string, layers []descriptor, diffIDs []string) descriptor {
	config := l.put(ociConfig, imageConfig(arch, diffIDs))
	d := l.put(ociManifest, jsonOf(imageDocument{SchemaVersion: 2, MediaType: ociManifest, Config: &config, Layers: layers}))
	d.Platform = map[string]string{"os": "linux", "architecture": arch}
	return d
}

// image stores an image of some uncompressed layers, compressed with "gzip", "zstd" or "".
func (l ociLayout) image(arch, compression string, layers ...string) descriptor {
	var stored []descriptor
	var diffIDs []string
	for _, layer := range layers {
		stored = append(stored, l.put(strings.TrimSuffix(ociLayer+"+"+compression, "+"), compressedWith(compression, layer)))
		diffIDs = append(diffIDs, "sha256:"+treeHash(layer))
	}
	return l.manifest(arch, stored, diffIDs)
}

// tag makes d the layout's only image, called v1.
func (l ociLayout) tag(d descriptor) {
	d.Annotations, d.Platform = map[string]string{ociTag: "v1"}, nil
	testkit.WriteFile(l, filepath.Join(l.dir, "oci-layout"), `{"imageLayoutVersion": "1.0.0"}`)
	testkit.WriteFile(l, filepath.Join(l.dir, "index.json"), jsonOf(imageDocument{SchemaVersion: 2, Manifests: []descriptor{d}}))
}

func (l ociLayout) document(path string) (d imageDocument) {
	l.Helper()
	l.must(json.Unmarshal(testkit.ReadFile(l, path), &d))
	return d
}

func (l ociLayout) listed() []descriptor {
	return l.document(filepath.Join(l.dir, "index.json")).Manifests
}

// root returns the manifest or the index of the first image.
func (l ociLayout) root() imageDocument { return l.document(l.blobPath(l.listed()[0].Digest)) }

// inflated opens a layer.
func (l ociLayout) inflated(d descriptor) io.Reader {
	file, err := os.Open(l.blobPath(d.Digest))
	l.must(err)
	l.Cleanup(func() { file.Close() })
	var r io.Reader = file
	switch strings.TrimPrefix(d.MediaType, ociLayer) {
	case "+gzip":
		r, err = gzip.NewReader(file)
	case "+zstd":
		r, err = zstd.NewReader(file, zstd.WithDecoderConcurrency(1))
	}
	l.must(err)
	return r
}

// text returns a small layer, uncompressed.
func (l ociLayout) text(d descriptor) string {
	data, err := io.ReadAll(l.inflated(d))
	l.must(err)
	return string(data)
}

func compressedWith(compression, data string) string {
	var out bytes.Buffer
	var w io.WriteCloser = gzip.NewWriter(&out)
	switch compression {
	case "":
		return data
	case "zstd":
		w, _ = zstd.NewWriter(&out, zstd.WithEncoderConcurrency(1)) // fails only on a bad option
	}
	io.WriteString(w, data) // a bytes.Buffer does not fail
	w.Close()
	return out.String()
}

// A tarMember is a header and its contents.
type tarMember struct {
	tar.Header
	Data string
}

func tarFile(name, data string) tarMember {
	return tarMember{tar.Header{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, ModTime: time.Unix(1e9, 0)}, data}
}

func tarLink(kind byte, name, target string) tarMember {
	return tarMember{Header: tar.Header{Typeflag: kind, Name: name, Linkname: target, Mode: 0o644, ModTime: time.Unix(1e9, 0)}}
}

func tarOf(t testing.TB, members ...tarMember) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, m := range members {
		m.Size = int64(len(m.Data))
		if err := w.WriteHeader(&m.Header); err != nil {
			t.Fatal(err)
		}
		io.WriteString(w, m.Data) // a bytes.Buffer does not fail
	}
	w.Close()
	return out.String()
}

func tarMembers(t testing.TB, archive io.Reader) (members []tarMember) {
	t.Helper()
	r := tar.NewReader(archive)
	for {
		h, err := r.Next()
		if err == io.EOF {
			return members
		}
		data, readErr := io.ReadAll(r)
		if err != nil || readErr != nil {
			t.Fatal(err, readErr)
		}
		members = append(members, tarMember{*h, string(data)})
	}
}

// An imageRig is a scratch folder with no credentials for any registry.
type imageRig struct{ folderRig }

func newImageRig(t *testing.T) imageRig {
	r := imageRig{newFolderRig(t)}
	r.write("docker/config.json", "{}")
	return r
}

func (r imageRig) layout(name string) ociLayout { return ociLayout{r.T, r.path(name)} }

// try runs the words of line with a program.
func (r imageRig) try(program, line string, env ...string) testkit.Result {
	env = append(env, "DOCKER_CONFIG="+r.path("docker"), "REGISTRY_AUTH_FILE="+r.path("docker/config.json"))
	return testkit.Try(r, r.dir, append(r.ownCache(), env...), program, strings.Fields(line)...)
}

func (r imageRig) expect(code int, program, line string) testkit.Result {
	r.Helper()
	result := r.try(program, line)
	if result.Code != code {
		r.Fatalf("%s %s: exit %d, want %d\n%s%s", filepath.Base(program), line, result.Code, code, result.Stdout, result.Stderr)
	}
	return result
}

func (r imageRig) cuthin(code int, line string) testkit.Result {
	r.Helper()
	return r.expect(code, testkit.Cuthin(r), line)
}

func (r imageRig) run(tool, line string) string {
	r.Helper()
	return r.expect(0, testkit.Tool(r, tool), line).Stdout
}

type imageTotal struct {
	treeSize
	PullSize        int64 `json:"pull_size"`
	InputPullSize   int64 `json:"input_pull_size"`
	Digest          string
	InputDigest     string `json:"input_digest"`
	RewrittenLayers int    `json:"rewritten_layers"`
}

// thin runs cuthin thin, and returns its total for the first output.
func (r imageRig) thin(line string) imageTotal {
	r.Helper()
	var report struct{ Images []imageTotal }
	r.must(json.Unmarshal([]byte(r.cuthin(0, "thin --json "+line).Stdout), &report))
	return report.Images[0]
}

// unpack has skopeo copy an image and umoci unpack it, and returns its files.
func (r imageRig) unpack(image string) map[string]treeEntry {
	r.Helper()
	dir := "unpacked-" + filepath.Base(r.TempDir())
	r.must(os.Mkdir(r.path(dir), 0o777))
	// Debian's umoci is older than zstd layers.
	r.run("skopeo", "--insecure-policy copy --src-tls-verify=false --dest-decompress "+image+" dir:"+dir+"/plain")
	r.run("skopeo", "--insecure-policy copy dir:"+dir+"/plain oci:"+dir+"/layout:v1")
	r.run("umoci", "unpack --rootless --image "+dir+"/layout:v1 "+dir+"/bundle")
	return r.snapshot(dir + "/bundle/rootfs")
}

func (r imageRig) absent(name string) {
	r.Helper()
	hidden, _ := filepath.Glob(r.path(".*"))
	if _, err := os.Lstat(r.path(name)); err == nil || hidden != nil {
		r.Fatalf("%s was written, or something was left behind: %q", name, hidden)
	}
}
