//go:build unix

package e2e

import (
	"encoding/binary"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cuthin/cuthin/internal/testkit"
)

// application fills the folder app with every kind of entry, and returns what
// it must hold once thinned for arch.
func (r folderRig) application(arch string) map[string]treeEntry {
	binaries := map[string]string{"lib/libsample.so.1": "libsample.so", "win/no extension": "sample.dll", "scale.o": "scale.o"}
	for name, fixture := range binaries {
		r.write("app/"+name, r.fixture(fixture))
	}
	r.write("app/win/sample.lib", r.fixture("sample.lib"))
	r.write("app/doc/README", "MZ is how this text starts")
	r.write("app/doc/empty", "")
	r.write("outside/libother.so", r.fixture("libsample.so"))
	r.link("app/lib/libsample.so.1", "app/plugins/libsample.so")
	r.link("app/lib/libsample.so.1", "outside/cached.so")
	r.link("app/doc/README", "app/doc/README.txt")
	for name, target := range map[string]string{
		"lib/libsample.so": "libsample.so.1", "lib/libother.so": r.path("outside/libother.so"),
		"away": "../outside", "loop": ".", "dangling": "nowhere",
	} {
		r.must(os.Symlink(target, r.path("app/"+name)))
	}
	r.must(os.Mkdir(r.path("app/nothing"), 0o777))
	for name, mode := range map[string]fs.FileMode{
		"lib/libsample.so.1": 0o555, "scale.o": 0o600, "win/no extension": 0o751 | fs.ModeSetuid,
		"doc": 0o555, "nothing": 0o777 | fs.ModeSticky, ".": 0o750,
	} {
		r.must(os.Chmod(r.path("app/"+name), mode))
	}

	want := r.snapshot("app")
	binaries["plugins/libsample.so"] = "libsample.so"
	for name, fixture := range binaries {
		e := want[name]
		e.Contents = treeHash(r.thinAlone(fixture, arch))
		want[name] = e
	}
	return want
}

func TestFolderInPlace(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	want, outside, before := r.application("90"), r.snapshot("outside"), r.snapshot("app")

	planned := r.report(0, "thin app --arch 90 --in-place --dry-run")
	r.equal("the tree after a dry run", r.snapshot("app"), before)
	r.equal("the report", r.report(0, "thin app --arch 90 --in-place"), planned)
	r.equal("files with device code", len(planned.Files), 3)
	r.equal("the tree", r.snapshot("app"), want)
	r.equal("what lies outside", r.snapshot("outside"), outside)

	again := r.cuthin(0, "thin app --arch 90 --in-place")
	r.equal("notices", again.Stderr, "architectures: sm_90\n")
	r.says(again.Stdout, "unchanged")
	r.equal("the tree, thinned twice", r.snapshot("app"), want)
}

func TestFolderCopy(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	want := r.application("90")
	old := time.Unix(1e9, 0)
	r.must(os.Chtimes(r.path("app/doc/README"), old, old))
	r.must(syscall.Mkfifo(r.path("app/pipe"), 0o600))
	r.must(os.Symlink(r.path("app/scale.o"), r.path("app/absolute.o")))
	before := r.snapshot("app")
	want["absolute.o"] = before["absolute.o"]

	r.says(r.cuthin(0, "thin app --arch 90 -o new/out/").Stderr, "app/pipe: not copied", "1 symbolic link back into app, such as absolute.o")
	r.equal("the copy", r.snapshot("new/out"), want)
	r.equal("entries beside the copy", len(r.snapshot("new")), len(want)+1)
	info, err := os.Stat(r.path("new/out/doc/README"))
	r.must(err)
	r.equal("a copied file's time", info.ModTime(), old)

	r.says(r.cuthin(1, "thin app --arch 80 -o new/out").Stderr, "new/out: it exists")
	r.equal("the first copy", r.snapshot("new/out"), want)

	r.must(os.Mkdir(r.path("empty"), 0o777))
	r.must(os.Symlink("empty", r.path("via")))
	r.cuthin(0, "thin app --arch 90 -o via")
	r.equal("a copy into an empty folder", r.snapshot("empty"), want)
	r.equal("the input", r.snapshot("app"), before)
}

func TestFolderEachIntoTheInput(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	want := r.application("90")
	r.cuthin(0, "thin app --arch 75 --each -o app/variants")
	r.says(r.cuthin(0, "thin app --arch 80 --each -o app/variants --dry-run").Stderr, "app/variants: left out of the copy")
	report := r.report(0, "thin app --arch 80,90 --each -o app/variants")
	r.equal("the sm_90 variant", r.snapshot("app/variants/sm_90/app"), want)
	r.equal("the sm_80 library", r.read("app/variants/sm_80/app/plugins/libsample.so") == r.thinAlone("libsample.so", "80"), true)
	for _, folder := range report.Folders {
		var size int64
		for name, e := range r.snapshot(folder.Output) {
			if e.Mode.IsRegular() && e.SameAs == "" {
				size += int64(len(r.read(folder.Output + "/" + name)))
			}
		}
		r.equal("the size of "+folder.Output, folder.Size, size)
	}
	r.equal("folders", len(report.Folders), 2)
}

func TestFolderOutputThatIsTheInput(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	r.application("90")
	r.must(os.Symlink("app", r.path("alias")))
	before := r.snapshot(".")
	for _, args := range []string{
		"app -o app", "app -o alias/", "app -o app/lib/..", "app --each -o app",
		"app/scale.o -o app/scale.o", "app/scale.o -o alias", "app/lib/libsample.so.1 -o outside/cached.so",
	} {
		r.says(r.cuthin(2, "thin --arch 90 "+args).Stderr, "is the input", "--in-place")
	}
	r.equal("the folder", r.snapshot("."), before)
}

func TestFolderBudget(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	want := r.application("90")
	before := r.snapshot(".")
	size := r.report(0, "thin app --arch 90 --dry-run").Folders[0].Size
	for _, where := range []string{"--in-place", "-o out", "--dry-run"} {
		r.says(r.cuthin(1, fmt.Sprintf("thin app --arch 90 --max-size %d %s", size-1, where)).Stderr, "1 B over the limit", "Largest: win/no extension", "Try --deep")
	}
	r.equal("the folder", r.snapshot("."), before)
	r.cuthin(0, fmt.Sprintf("thin app --arch 90 --max-size %d --in-place", size))
	r.equal("the tree", r.snapshot("app"), want)
}

func TestFolderForOtherGPUs(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	r.write("app/family.fatbin", r.fixture("family.fatbin"))
	r.write("app/scale.fatbin", r.fixture("scale.fatbin"))
	before := r.snapshot(".")
	for _, where := range []string{"--in-place", "-o out", "--each -o out"} {
		r.says(r.cuthin(1, "thin app --arch 50,90 "+where).Stderr, "app: nothing here runs on sm_50 (has sm_61, sm_75, sm_80, sm_86, sm_90, sm_90a, sm_100f, compute_90)")
	}
	r.equal("the folder", r.snapshot("."), before)

	r.equal("notices", r.cuthin(0, "thin app --arch 90 --in-place").Stderr,
		"architectures: sm_90\napp/family.fatbin: emptied for sm_90: it has code only for sm_80, sm_86, sm_100f\n")
	r.equal("bytes in an empty container", len(r.read("app/family.fatbin")), 16)

	r.write("plain/notes.txt", "hello")
	r.says(r.cuthin(0, "thin plain --arch 90 -o copy").Stderr, "no device code")
	r.equal("the copy", r.snapshot("copy"), r.snapshot("plain"))
}

func TestFolderGoesOnPastADamagedFile(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	want := r.application("90")
	r.write("app/lib/cut.so", r.fixture("libsample.so")[:100_000])
	// Without a section table the library scans, but cannot be rewritten.
	headless := []byte(r.fixture("libsample.so"))
	clear(headless[0x28:0x30])
	clear(headless[0x3c:0x40])
	r.write("app/lib/headless.so", string(headless))
	// An empty certificate, which the fifth data directory locates.
	signed, le := []byte(r.fixture("sample.dll")), binary.LittleEndian
	directory := signed[le.Uint32(signed[0x3c:])+24+112+4*8:]
	le.PutUint32(directory, uint32(len(signed)))
	le.PutUint32(directory[4:], 8)
	r.write("app/win/signed.dll", string(signed)+"\x08\x00\x00\x00\x00\x02\x02\x00")
	for _, name := range []string{"lib/cut.so", "lib/headless.so", "win/signed.dll"} {
		want[name] = r.snapshot("app")[name]
	}

	failed := r.report(1, "thin app --arch 90 -o out").Failed
	r.equal("failures", len(failed), 3)
	r.equal("the first", failed[0].Path, "app/lib/cut.so")
	r.equal("the copy", r.snapshot("out"), want)
	result := r.cuthin(1, "thin app --arch 90 --in-place")
	r.says(result.Stderr, "app/lib/cut.so: ", "damaged", "app/lib/headless.so: ", "no section table", "app/win/signed.dll: it is signed")
	r.says(result.Stdout, "3 files failed")
	r.equal("the tree", r.snapshot("app"), want)
}

func TestFolderHoldsFewFilesOpen(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	for i := range 200 {
		r.write(fmt.Sprintf("app/%d/k.fatbin", i), r.fixture("lz4.fatbin"))
	}
	testkit.Run(t, r.dir, "sh", "-c", `ulimit -n 64 && "$0" thin app --arch 80,90 --each -o out && "$0" thin app --arch 90 --in-place`, testkit.Cuthin(t))
	r.equal("the two ways", r.snapshot("out/sm_90/app"), r.snapshot("app"))
}

// treeCheckRecords prints the files of a site folder that Python finds to differ from their RECORD.
const treeCheckRecords = `
import base64, hashlib, importlib.metadata, sys
files = [f for d in importlib.metadata.distributions(path=[sys.argv[1]]) for f in d.files if f.hash]
assert len(files) > 3
for f in files:
    data = f.read_binary()
    if (base64.urlsafe_b64encode(hashlib.new(f.hash.mode, data).digest()).rstrip(b"=").decode(), len(data)) != (f.hash.value, f.size):
        print(f)
`

func TestFolderKeepsAnInstalledPackageTrue(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	python, uv := testkit.PyTool(t, "python"), testkit.PyTool(t, "uv")
	r.write("src/blur/lib, with comma.so", r.fixture("libsample.so"))
	r.write("src/blur/other_gpus.fatbin", r.fixture("family.fatbin"))
	r.write("src/blur/__init__.py", "")
	r.write("src/blur-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: blur\nVersion: 1\n")
	r.write("src/blur-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
	testkit.Run(t, r.dir, python, "-m", "wheel", "pack", "src")
	for _, site := range []string{"whole", "part", "file"} {
		testkit.Run(t, r.dir, uv, "pip", "install", "--offline", "--no-index", "--python", python, "--cache-dir", "cache", "--link-mode", "hardlink", "--target", site, "blur-1-py3-none-any.whl")
	}
	cache := r.snapshot("cache")
	stale := func(site string) string { return testkit.Run(t, r.dir, python, "-c", treeCheckRecords, site) }

	r.cuthin(0, "thin whole --arch 90 -o copy")
	r.equal("stale files in a copy", stale("copy"), "")
	r.equal("records", r.report(0, "thin whole --arch 90 --in-place").Records, []string{"whole/blur-1.dist-info/RECORD"})
	r.equal("the two ways", r.snapshot("whole"), r.snapshot("copy"))

	record := r.read("part/blur-1.dist-info/RECORD")
	r.says(r.cuthin(0, "thin part/blur --arch 90 --in-place").Stderr, "nothing outside part/blur was written", "blur-1.dist-info/RECORD", "--outer-records")
	r.equal("a RECORD outside the tree", r.read("part/blur-1.dist-info/RECORD"), record)
	r.equal("stale files", stale("part"), "blur/lib, with comma.so\nblur/other_gpus.fatbin\n")
	r.equal("notices", r.cuthin(0, "thin part/blur --arch 90 --in-place --outer-records").Stderr,
		"architectures: sm_90\npart/blur/other_gpus.fatbin: an earlier run of thinning or pruning emptied all its fatbins; start again from the original file\n")
	r.equal("stale files after --outer-records", stale("part"), "")

	r.says(r.cuthin(0, "thin file/blur/other_gpus.fatbin --arch 80 --in-place").Stderr, "--outer-records")
	r.cuthin(0, "thin file/blur/other_gpus.fatbin --arch 80 --in-place --outer-records")
	r.equal("stale files after thinning one", stale("file"), "")
	r.equal("uv's cache", r.snapshot("cache"), cache)
}

func TestFolderLeavesOtherEntriesOfARecord(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	r.write("site/a/k.fatbin", r.fixture("scale.fatbin"))
	const tampered = "a/edited.py,sha256=AAAA,1\r\n"
	r.write("site/a/edited.py", "print()")
	r.write("site/a-1.dist-info/RECORD", tampered+r.record("site", "a/k.fatbin"))
	r.write("site/b-1.dist-info/RECORD", "another package's damage\n")
	r.cuthin(0, "thin site --arch 80,90 --in-place")
	r.equal("RECORD", r.read("site/a-1.dist-info/RECORD"), tampered+r.record("site", "a/k.fatbin"))

	r.write("site/a-1.dist-info/RECORD", "a/k.fatbin,too few\n")
	r.says(r.cuthin(0, "thin site --arch 90 --in-place").Stderr, "site/a-1.dist-info/RECORD", "cannot be updated", "reinstall")
}

func TestFolderInACondaPrefix(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	fat := r.fixture("libsample.so")
	r.write("base/pkgs/urls.txt", "")
	r.write("base/pkgs/sample-1-0/lib/libsample.so.1", fat)
	r.link("base/pkgs/sample-1-0/lib/libsample.so.1", "base/lib/libsample.so.1")
	r.must(os.Symlink("libsample.so.1", r.path("base/lib/libsample.so")))
	const meta = `{"z": 1.50, "paths_data": {"paths": [
 {"_path": "lib/libsample.so", "path_type": "softlink", "sha256_in_prefix": "NOW"},
 {"_path": "lib/libsample.so.1", "sha256": "PACKAGED", "sha256_in_prefix": "NOW", "size_in_bytes": 7}]}}`
	r.write("base/conda-meta/sample-1-0.json", strings.NewReplacer("NOW", treeHash(fat), "PACKAGED", treeHash(fat)).Replace(meta))
	cache := r.snapshot("base/pkgs")

	r.says(r.cuthin(0, "thin base --arch 90 --in-place").Stderr, "base/pkgs: left alone")
	r.equal("the cache", r.snapshot("base/pkgs"), cache)
	r.equal("the record", r.read("base/conda-meta/sample-1-0.json"),
		strings.NewReplacer("NOW", treeHash(r.thinAlone("libsample.so", "90")), "PACKAGED", treeHash(fat)).Replace(meta))
}

// The manual's run on a folder is repeated here.
func TestFolderPage(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	names := []string{"blur/libsample.so", "blur/scale.fatbin", "blur/family.fatbin"}
	for _, name := range names {
		r.write("site-packages/"+name, r.fixture(strings.TrimPrefix(name, "blur/")))
	}
	r.write("site-packages/blur-1.0.dist-info/RECORD", r.record("site-packages", names...))
	_, page, _ := strings.Cut(readPage(t, "docs/thinning.md"), "\n## A folder\n")
	shown := regexp.MustCompile("(?s)\\$ cuthin (.*?)\n(.*?)```").FindStringSubmatch(page)
	r.equal("the output in docs/thinning.md", shown[2], transcript{command: "cuthin " + shown[1]}.run(t, r.dir))
}
