//go:build unix

package e2e

import (
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"strings"
	"testing"
)

// A recordKind is one package manager's way to list the files that it installed.
type recordKind struct {
	name    string // also that of its package
	path    string // of the record that has the hashes
	listing func(path string, files fileSet) fileSet
	garbled string // a record that names the file %s, and cannot be parsed
}

// A row holds a package of every kind at once, since starting cuthin costs more than its work here.
var recordKinds = []recordKind{
	{"pip", "pip-1.dist-info/RECORD", pipListing("sha256"), "%s,\"never closed\n"},
	{"sha512", "sha512-1.dist-info/RECORD", pipListing("sha512"), "%s,too few\n"},
	{"conda", "conda-meta/conda-1-0.json", condaMetaListing, `{"paths_data": {"paths": [{"_path": "%s", `},
	{"python", "conda-meta/python-1-0.json", condaMetaOfPipListing, `{"files": ["%s"], "paths_data": {`},
	{"info", "info/paths.json", condaInfoListing, `{"paths": [{"_path": "%s", `},
	{"dpkg", "var/lib/dpkg/info/dpkg:amd64.md5sums", dpkgListing, "%s\n"},
}

func pipRows(algorithm string, files fileSet) string {
	var rows strings.Builder
	for _, name := range files.names() {
		data := files[name].Data
		sum := map[string]func() hash.Hash{"sha256": sha256.New, "sha512": sha512.New}[algorithm]()
		io.WriteString(sum, data) // a hash does not fail
		fmt.Fprintf(&rows, "%s,%s=%s,%d\n", name, algorithm, base64.RawURLEncoding.EncodeToString(sum.Sum(nil)), len(data))
	}
	return rows.String()
}

func pipListing(algorithm string) func(string, fileSet) fileSet {
	return func(path string, files fileSet) fileSet {
		return fileSet{path: {Data: pipRows(algorithm, files) + path + ",,\n"}}
	}
}

func indentedJSON(value map[string]any) packedFile {
	text, _ := json.MarshalIndent(value, "", "  ") // of strings and numbers
	return packedFile{Data: string(text)}
}

func condaMetaListing(path string, files fileSet) fileSet {
	var paths []map[string]any
	for _, name := range files.names() {
		paths = append(paths, map[string]any{
			"_path":            name,
			"path_type":        "hardlink",
			"sha256":           treeHash("as it was packaged"),
			"sha256_in_prefix": treeHash(files[name].Data),
		})
	}
	return fileSet{path: indentedJSON(map[string]any{
		"files":      files.names(),
		"paths_data": map[string]any{"paths": paths, "paths_version": 1},
	})}
}

// conda lists a Python package's RECORD among its files.
func condaMetaOfPipListing(path string, files fileSet) fileSet {
	pip := pipListing("sha256")("python-1.dist-info/RECORD", files)
	return pip.with(condaMetaListing(path, files.with(pip)))
}

func condaInfoListing(path string, files fileSet) fileSet {
	var paths []map[string]any
	for _, name := range files.names() {
		paths = append(paths, map[string]any{
			"_path":         name,
			"path_type":     "hardlink",
			"sha256":        treeHash(files[name].Data),
			"size_in_bytes": len(files[name].Data),
		})
	}
	return fileSet{
		path:         indentedJSON(map[string]any{"paths": paths, "paths_version": 1}),
		"info/files": {Data: strings.Join(files.names(), "\n") + "\n"},
	}
}

func dpkgListing(path string, files fileSet) fileSet {
	sums := ""
	list := "/.\n"
	for _, name := range files.names() {
		sums += fmt.Sprintf("%x  %s\n", md5.Sum([]byte(files[name].Data)), name)
		list += "/" + name + "\n"
	}
	return fileSet{path: {Data: sums}, strings.TrimSuffix(path, "md5sums") + "list": {Data: list}}
}

// A recordCell has a package of each kind, all in one folder.
type recordCell struct {
	formatCell
	folder string
}

func recordRows() (rows []formatRow) {
	add := func(name, folder string, test func(recordCell)) {
		rows = append(rows, formatRow{"records-" + name, func(c formatCell) { test(recordCell{c, folder}) }})
	}
	// An archive that is read once meets the records either before or after the files.
	for order, folder := range map[string]string{"first": "zz/", "last": "aa/"} {
		add("right-"+order, folder, recordCell.rightHashIsUpdated)
		add("wrong-"+order, folder, recordCell.wrongHashStays)
		add("garbled-"+order, folder, recordCell.garbledRecordIsNamed)
	}
	add("garbled-unrelated", "aa/", recordCell.unrelatedGarbleIsPassedOver)
	add("spoiled", "aa/", recordCell.untrueRecordFailsVerify)
	return rows
}

func (c recordCell) folderOf(kind recordKind) string { return c.folder + kind.name + "/" }

// listing returns the records of one kind, which are true of some files.
func (c recordCell) listing(kind recordKind, files fileSet) fileSet {
	return kind.listing(kind.path, files.below(c.folderOf(kind))).below(c.recordsFolder)
}

// copies returns the files once for each kind, with no records.
func (c recordCell) copies(files fileSet) fileSet {
	all := fileSet{}
	for _, kind := range recordKinds {
		all = all.with(files.below(c.recordsFolder + c.folderOf(kind)))
	}
	return all
}

// installed returns the copies, with records that say that they are as listed.
func (c recordCell) installed(files, listed fileSet) fileSet {
	all := c.copies(files)
	for _, kind := range recordKinds {
		all = all.with(c.listing(kind, listed))
	}
	return all
}

// listedFiles returns a text and a fatbin, before and after thinning.
func (c recordCell) listedFiles() (fat, thinned fileSet) {
	fat = fileSet{"notes.txt": {Data: "text"}, "k.fatbin": {Data: c.fatbin.fat}}
	return fat, fat.with(fileSet{"k.fatbin": {Data: c.fatbin.thinned}})
}

// withAltered adds a fatbin that its records have another hash for.
func (c recordCell) withAltered(files fileSet) (stored, listed fileSet) {
	stored = files.with(fileSet{"altered.fatbin": files["k.fatbin"]})
	listed = files.with(fileSet{"altered.fatbin": {Data: flippedAt(c.fatbin.fat, 1000)}})
	return stored, listed
}

func (c recordCell) rightHashIsUpdated() {
	fat, want := c.listedFiles()
	fat["loose.cubin"] = packedFile{Data: c.cubin90}
	said := c.thinsTo(c.installed(fat, fat), "--loose", c.installed(want, want))
	c.says(said, "package record")
	c.neverSays(said, "wrong before|cannot be updated")

	c.neverSays(c.thin(0, "out", "again", "--arch 80 --loose"), "wrong before|updated")
	c.holds("again", c.installed(want, want))
}

func (c recordCell) wrongHashStays() {
	fat, want := c.listedFiles()
	said := c.thinsTo(c.installed(c.withAltered(fat)), "", c.installed(c.withAltered(want)))
	c.says(said, "wrong before")
}

// thinsBesideGarble thins packages whose garbled records name a file, and returns what thin printed.
func (c recordCell) thinsBesideGarble(name string) string {
	c.Helper()
	records := fileSet{}
	for _, kind := range recordKinds {
		records[c.recordsFolder+kind.path] = packedFile{Data: fmt.Sprintf(kind.garbled, c.folderOf(kind)+name)}
	}
	fat, want := c.listedFiles()
	return c.thinsTo(c.copies(fat).with(records), "-v", c.copies(want).with(records))
}

func (c recordCell) garbledRecordIsNamed() {
	said := c.thinsBesideGarble("k.fatbin")
	for _, kind := range recordKinds {
		c.saysLike(said, kind.path+".*cannot be updated")
	}
}

func (c recordCell) unrelatedGarbleIsPassedOver() {
	c.neverSays(c.thinsBesideGarble("notes.txt"), "cannot be updated")
}

func (c recordCell) untrueRecordFailsVerify() {
	c.doesNotThin()
	fat, want := c.listedFiles()
	stored, listed := c.withAltered(want)
	sound := c.installed(stored, listed)
	c.given("in", c.installed(c.withAltered(fat)))
	c.given("sound", sound)
	c.verify(0, "in", "sound", "80")

	stale := listed.with(fileSet{"k.fatbin": fat["k.fatbin"]})
	fails := func(fault string, kind recordKind, listed fileSet) {
		c.Helper()
		folder := fault + "-" + kind.name
		record := c.recordsFolder + kind.path
		c.pack(c.imageRig, c.at(folder), sound.with(fileSet{record: c.listing(kind, listed)[record]}))
		c.says(c.verify(1, "in", folder, "80"), kind.path)
	}
	for _, kind := range recordKinds {
		fails("stale", kind, stale)
	}
	pip := recordKinds[0]
	fails("false", pip, listed.with(fileSet{"k.fatbin": {Data: flippedAt(c.fatbin.thinned, 100)}}))
	fails("shorter", pip, listed.without("notes.txt"))
	fails("laundered", pip, stored)
}

// Installers refuse such a wheel, so it is the one package whose wrong record is an error.
func TestWheelWithAWrongRecordOfItsOwnIsRefused(t *testing.T) {
	t.Parallel()
	fatbin := newImageRig(t).fixture("family.fatbin")
	files := plainFiles.with(fileSet{"lib/k.fatbin": {Data: fatbin}})
	for name, listed := range map[string]fileSet{
		"a binary's hash": files.with(fileSet{"lib/k.fatbin": {Data: flippedAt(fatbin, 1000)}}),
		"a text's hash":   files.with(fileSet{"bin/run": {Data: "#!/bin/SH\n"}}),
		"a missing row":   files.without("lib/k.fatbin"),
	} {
		t.Run(name, func(t *testing.T) {
			r := newImageRig(t)
			packZIP(r, tableWheel, files.with(wheelInfo(listed)))
			r.says(r.cuthin(1, "wheel "+tableWheel+" --arch 80 -o wheels").Stderr, "RECORD")
			for _, said := range r.allRefuse(tableWheel) {
				r.says(said, "RECORD")
			}
		})
	}
}
