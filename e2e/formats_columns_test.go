//go:build unix

package e2e

import (
	"archive/tar"
	"archive/zip"
	"compress/gzip"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"
)

// A packedFile is what every format can say of a file or a symbolic link.
type packedFile struct {
	Data       string
	Executable bool
	LinksTo    string
}

func (f packedFile) mode() fs.FileMode {
	switch {
	case f.LinksTo != "":
		return fs.ModeSymlink | 0o777
	case f.Executable:
		return 0o755
	}
	return 0o644
}

// A fileSet is the contents of a package, by path. A package stores them in the order of their paths.
type fileSet map[string]packedFile

func (s fileSet) names() []string { return slices.Sorted(maps.Keys(s)) }

// with returns a copy in which the files of other are added or replaced.
func (s fileSet) with(other fileSet) fileSet {
	both := maps.Clone(s)
	maps.Copy(both, other)
	return both
}

func (s fileSet) without(names ...string) fileSet {
	rest := maps.Clone(s)
	for _, name := range names {
		delete(rest, name)
	}
	return rest
}

// below moves the files into a folder, whose name ends in a slash.
func (s fileSet) below(folder string) fileSet {
	moved := fileSet{}
	for name, file := range s {
		moved[folder+name] = file
	}
	return moved
}

// A formatColumn makes and reads one kind of package, with none of cuthin's code.
type formatColumn struct {
	name     string
	fileName string
	pack     func(r imageRig, path string, files fileSet)
	// unpack fails if the package is unsound. It leaves out the files that pack added.
	unpack func(r imageRig, path string) fileSet

	inPlace          bool   // thin gets --in-place and a copy of the input, and not -o
	goesOnPastDamage bool   // the other files are thinned, although one fails
	hasChannels      bool   // --each writes a channel, and not a folder for each GPU
	tagsEach         bool   // --each puts the GPU in the tag that the output holds
	hasNoLinks       bool   // it cannot hold a symbolic link
	recordsFolder    string // where a row's records go, if the top is for the package's own
}

var formatColumns = []formatColumn{
	{name: "folder", fileName: "app", pack: packFolder, unpack: unpackFolder, goesOnPastDamage: true},
	{name: "in-place", fileName: "app", pack: packFolder, unpack: unpackFolder, goesOnPastDamage: true, inPlace: true},
	{name: "tar", fileName: "app.tar", pack: packTar(""), unpack: unpackTar},
	{name: "tgz", fileName: "app.tar.gz", pack: packTar("gzip"), unpack: unpackTar},
	{name: "zip", fileName: "app.zip", pack: packZIP, unpack: unpackZIP},
	{name: "wheel", fileName: tableWheel, pack: packWheel, unpack: unpackWheel, hasNoLinks: true, recordsFolder: "env/"},
	{name: "conda", fileName: tableConda + ".conda", pack: packConda, unpack: unpackConda, hasChannels: true, recordsFolder: "env/"},
	{name: "oci", fileName: "image", pack: packLayout, unpack: unpackLayout},
	{name: "docker-archive", fileName: "saved.tar", pack: packDockerArchive, unpack: unpackDockerArchive, tagsEach: true},
}

var packedTime = time.Unix(1e9, 0).UTC()

func packFolder(r imageRig, path string, files fileSet) {
	for name, file := range files {
		name = filepath.Join(path, name)
		if file.LinksTo != "" {
			r.must(os.MkdirAll(filepath.Dir(r.path(name)), 0o777))
			r.must(os.Symlink(file.LinksTo, r.path(name)))
			continue
		}
		r.write(name, file.Data)
		r.must(os.Chmod(r.path(name), file.mode()))
		r.must(os.Chtimes(r.path(name), packedTime, packedTime))
	}
}

func unpackFolder(r imageRig, path string) fileSet {
	files := fileSet{}
	for name, entry := range r.snapshot(path) {
		switch entry.Mode.Type() {
		case fs.ModeDir:
		case fs.ModeSymlink:
			files[name] = packedFile{LinksTo: entry.Contents}
		default:
			files[name] = packedFile{Data: r.read(filepath.Join(path, name)), Executable: entry.Mode&0o100 != 0}
		}
	}
	return files
}

func (r imageRig) tarOfFiles(files fileSet) string {
	var members []tarMember
	for _, name := range files.names() {
		file := files[name]
		member := tarFile(name, file.Data)
		if file.LinksTo != "" {
			member = tarLink(tar.TypeSymlink, name, file.LinksTo)
		}
		member.Mode = int64(file.mode().Perm())
		members = append(members, member)
	}
	return tarOf(r, members...)
}

func (r imageRig) filesOfTar(archive string) fileSet {
	files := fileSet{}
	for _, m := range tarMembers(r, strings.NewReader(archive)) {
		switch m.Typeflag {
		case tar.TypeDir:
		case tar.TypeSymlink:
			files[m.Name] = packedFile{LinksTo: m.Linkname}
		default:
			files[m.Name] = packedFile{Data: m.Data, Executable: m.Mode&0o100 != 0}
		}
	}
	return files
}

// gunzipped inflates data if gzip compressed it.
func (r imageRig) gunzipped(data string) string {
	if !strings.HasPrefix(data, "\x1f\x8b") {
		return data
	}
	stream, err := gzip.NewReader(strings.NewReader(data))
	r.must(err)
	plain, err := io.ReadAll(stream)
	r.must(err)
	return string(plain)
}

func packTar(compression string) func(imageRig, string, fileSet) {
	return func(r imageRig, path string, files fileSet) {
		r.write(path, compressedWith(compression, r.tarOfFiles(files)))
	}
}

func unpackTar(r imageRig, path string) fileSet { return r.filesOfTar(r.gunzipped(r.read(path))) }

// addToZIP deflates the files into an archive.
func (r imageRig) addToZIP(archive *zip.Writer, files fileSet) {
	for _, name := range files.names() {
		file := files[name]
		header := &zip.FileHeader{Name: name, Method: zip.Deflate, Modified: packedTime}
		header.SetMode(file.mode())
		member, err := archive.CreateHeader(header)
		r.must(err)
		_, err = io.WriteString(member, file.Data+file.LinksTo)
		r.must(err)
	}
}

func packZIP(r imageRig, path string, files fileSet) {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	r.addToZIP(archive, files)
	r.must(archive.Close())
	r.write(path, out.String())
}

func (r imageRig) openZIP(path string) *zip.Reader {
	data := r.read(path)
	archive, err := zip.NewReader(strings.NewReader(data), int64(len(data)))
	r.must(err)
	return archive
}

func unpackZIP(r imageRig, path string) fileSet {
	files := fileSet{}
	for _, member := range r.openZIP(path).File {
		contents, err := member.Open()
		r.must(err)
		data, err := io.ReadAll(contents)
		r.must(err)
		if member.Mode().Type() == fs.ModeSymlink {
			files[member.Name] = packedFile{LinksTo: string(data)}
		} else {
			files[member.Name] = packedFile{Data: string(data), Executable: member.Mode()&0o100 != 0}
		}
	}
	return files
}

const (
	tableWheel       = "demo-1.0-py3-none-linux_x86_64.whl"
	tableWheelRecord = "demo-1.0.dist-info/RECORD"
)

// wheelInfo returns the files that make a wheel of some others.
func wheelInfo(files fileSet) fileSet {
	info := fileSet{
		"demo-1.0.dist-info/METADATA": {Data: "Metadata-Version: 2.1\nName: demo\nVersion: 1.0\n"},
		"demo-1.0.dist-info/WHEEL":    {Data: "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-linux_x86_64\n"},
	}
	info[tableWheelRecord] = packedFile{Data: pipRows("sha256", files.with(info)) + tableWheelRecord + ",,\n"}
	return info
}

func packWheel(r imageRig, path string, files fileSet) {
	packZIP(r, path, files.with(wheelInfo(files)))
}

func unpackWheel(r imageRig, path string) fileSet {
	all := unpackZIP(r, path)
	files := all.without(wheelInfo(fileSet{}).names()...)
	for name, want := range wheelInfo(files) {
		r.equal("the wheel's own "+name, all[name], want)
	}
	return files
}

const (
	tableConda      = "demo-1.0-h1_0"
	tableCondaIndex = `{"name": "demo", "version": "1.0", "build": "h1_0", "build_number": 0, "depends": [], "subdir": "noarch", "noarch": "generic"}`
)

func packConda(r imageRig, path string, files fileSet) {
	info := condaInfoListing("info/paths.json", files).with(fileSet{"info/index.json": {Data: tableCondaIndex}})
	r.writeConda(path, tableConda, files, info)
}

func (r imageRig) writeConda(path, stem string, files, info fileSet) {
	entries := fileSet{
		"metadata.json":             {Data: `{"conda_pkg_format_version": 2}`},
		"pkg-" + stem + ".tar.zst":  {Data: compressedWith("zstd", r.tarOfFiles(files))},
		"info-" + stem + ".tar.zst": {Data: compressedWith("zstd", r.tarOfFiles(info))},
	}
	r.writeStoredZIP(path, entries)
}

func (r imageRig) writeStoredZIP(path string, files fileSet) {
	var out strings.Builder
	archive := zip.NewWriter(&out)
	for _, name := range files.names() {
		member, err := archive.CreateHeader(&zip.FileHeader{Name: name, Modified: packedTime})
		r.must(err)
		_, err = io.WriteString(member, files[name].Data)
		r.must(err)
	}
	r.must(archive.Close())
	r.write(path, out.String())
}

// condaPart unpacks "pkg" or "info" of a package whose file is rightly named.
func (r imageRig) condaPart(path, part string) fileSet {
	stored := unpackZIP(r, path)[part+"-"+strings.TrimSuffix(filepath.Base(path), ".conda")+".tar.zst"]
	stream, err := zstd.NewReader(strings.NewReader(stored.Data))
	r.must(err)
	defer stream.Close()
	plain, err := io.ReadAll(stream)
	r.must(err)
	return r.filesOfTar(string(plain))
}

func unpackConda(r imageRig, path string) fileSet {
	files, info := r.condaPart(path, "pkg"), r.condaPart(path, "info")
	for name, want := range condaInfoListing("info/paths.json", files) {
		r.equal("the package's own "+name, info[name], want)
	}
	return files
}

func packLayout(r imageRig, path string, files fileSet) {
	layout := r.layout(path)
	layout.tag(layout.image("amd64", "gzip", r.tarOfFiles(files)))
}

func unpackLayout(r imageRig, path string) fileSet {
	layout := r.layout(path)
	blob := func(d descriptor) string {
		data := r.read(filepath.Join(path, "blobs", strings.Replace(d.Digest, ":", "/", 1)))
		r.equal("a blob's digest", "sha256:"+treeHash(data), d.Digest)
		r.equal("a blob's size", int64(len(data)), d.Size)
		return data
	}
	r.equal("images in the layout", len(layout.listed()), 1)
	var manifest imageDocument
	r.must(json.Unmarshal([]byte(blob(layout.listed()[0])), &manifest))
	r.equal("layers", len(manifest.Layers), 1)
	return r.filesOfImage(blob(*manifest.Config), blob(manifest.Layers[0]))
}

// filesOfImage reads an image's only layer, which must be the one that the config lists.
func (r imageRig) filesOfImage(config, storedLayer string) fileSet {
	var parsed struct {
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}
	r.must(json.Unmarshal([]byte(config), &parsed))
	layer := r.gunzipped(storedLayer)
	r.equal("the diff IDs", parsed.RootFS.DiffIDs, []string{"sha256:" + treeHash(layer)})
	return r.filesOfTar(layer)
}

// A savedImage is an element of the manifest.json that docker save writes.
type savedImage struct {
	Config           string
	RepoTags, Layers []string
}

func packDockerArchive(r imageRig, path string, files fileSet) {
	layer := r.tarOfFiles(files)
	config := imageConfig("amd64", []string{"sha256:" + treeHash(layer)})
	image := savedImage{
		Config:   treeHash(config) + ".json",
		RepoTags: []string{"app:v1"},
		Layers:   []string{treeHash(layer) + "/layer.tar"},
	}
	r.write(path, r.tarOfFiles(fileSet{
		image.Config:    {Data: config},
		image.Layers[0]: {Data: layer},
		"manifest.json": {Data: jsonOf([]savedImage{image})},
	}))
}

func unpackDockerArchive(r imageRig, path string) fileSet {
	saved := unpackTar(r, path)
	var images []savedImage
	r.must(json.Unmarshal([]byte(saved["manifest.json"].Data), &images))
	r.equal("images in the archive", len(images), 1)
	r.equal("layers", len(images[0].Layers), 1)
	return r.filesOfImage(saved[images[0].Config].Data, saved[images[0].Layers[0]].Data)
}
