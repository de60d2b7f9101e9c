//go:build unix

package e2e

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

const fatConda = tableConda + ".conda"

// newCondaRig has the package fatConda, with one library.
func newCondaRig(t *testing.T) imageRig {
	t.Parallel()
	r := newImageRig(t)
	packConda(r, fatConda, fileSet{"lib/libsample.so": {Data: r.fixture("libsample.so"), Executable: true}})
	return r
}

// channelFiles returns the hash of each file in a channel.
func (r imageRig) channelFiles(channel string) map[string]string {
	hashes := map[string]string{}
	for name, file := range unpackFolder(r, channel) {
		hashes[name] = treeHash(file.Data)
	}
	return hashes
}

// condaEnv keeps an installer to the test's folder.
func (r imageRig) condaEnv() []string {
	return []string{"HOME=" + r.path("home"), "MAMBA_ROOT_PREFIX=" + r.path("root"), "CONDA_PKGS_DIRS=" + r.path("pkgs")}
}

// installs has micromamba or conda make an environment from a local channel with no complaint, and returns the build that it chose.
func (r imageRig) installs(installer, prefix, channel, spec string) string {
	r.Helper()
	line := "create --yes --no-deps --override-channels --channel file://" + r.path(channel) + " --prefix " + r.path(prefix) + " " + spec
	result := r.try(installer, line, r.condaEnv()...)
	said := result.Stdout + result.Stderr
	r.equal("the exit code, after "+said, result.Code, 0)
	r.neverSays(said, `(?i)error|invalid|corrupt|incorrect|mismatch`)
	name, _, _ := strings.Cut(spec, "=")
	records, err := filepath.Glob(r.path(prefix + "/conda-meta/" + name + "-*.json"))
	r.must(err)
	r.equal("records of "+name, len(records), 1)
	text, err := os.ReadFile(records[0])
	r.must(err)
	var record struct{ Build string }
	r.must(json.Unmarshal(text, &record))
	return record.Build
}

func TestMicromambaTakesAThinnedBuildOnlyOnRequest(t *testing.T) {
	micromamba := testkit.Tool(t, "micromamba")
	r := newCondaRig(t)
	r.says(r.cuthin(0, "thin "+fatConda+" --arch 80,90 --each -o channel").Stderr, "demo=*=*_sm80", "pins the build h1_0")
	r.equal("the default build", r.installs(micromamba, "fat", "channel", "demo"), "h1_0")
	r.equal("the build on request", r.installs(micromamba, "thin", "channel", "demo=*=*_sm90"), "h1_0_sm90")
	r.equal("the library", treeHash(r.read("thin/lib/libsample.so")), treeHash(r.thinAlone("libsample.so", "90")))
}

func TestCondaIndexSaysWhatIsServed(t *testing.T) {
	r := newCondaRig(t)
	r.cuthin(0, "thin "+fatConda+" --arch 80,90 -o both")
	r.cuthin(0, "thin both/noarch/demo-1.0-h1_0_sm80_sm90.conda --arch 80 -o narrowed")
	r.cuthin(0, "thin narrowed/noarch/demo-1.0-h1_0_sm80.conda --arch 80 -o again")
	r.equal("the channel after thinning twice", r.channelFiles("again"), r.channelFiles("narrowed"))

	const path = "again/noarch/demo-1.0-h1_0_sm80.conda"
	unpackConda(r, path)
	var want, index map[string]any
	r.must(json.Unmarshal([]byte(tableCondaIndex), &want))
	want["build"] = "h1_0_sm80"
	want["track_features"] = "cuthin_thinned"
	want["constrains"] = []any{"__cuda_arch >=8.0,<8.7|>=8.9,<9.0"}
	r.must(json.Unmarshal([]byte(r.condaPart(path, "info")["info/index.json"].Data), &index))
	r.equal("the index", index, want)
	r.cuthin(0, "verify "+fatConda+" "+path+" --arch 80")
	r.says(r.cuthin(0, "blame "+path).Stdout, "scale")
	r.cuthin(0, "diff "+fatConda+" "+path)
}

func TestVerifyJudgesACondaPackagesOwnFiles(t *testing.T) {
	r := newCondaRig(t)
	r.cuthin(0, "thin "+fatConda+" --arch 90 -o channel")
	const stem = "demo-1.0-h1_0_sm90"
	const path = "channel/noarch/" + stem + ".conda"
	files, info := r.condaPart(path, "pkg"), r.condaPart(path, "info")
	verifyWith := func(code int, old, replacement string) string {
		index := packedFile{Data: strings.Replace(info["info/index.json"].Data, old, replacement, 1)}
		r.writeConda("edited.conda", stem, files, info.with(fileSet{"info/index.json": index}))
		result := r.cuthin(code, "verify "+fatConda+" edited.conda --arch 90")
		return result.Stdout + result.Stderr
	}
	verifyWith(0, "", "")
	for old, replacement := range map[string]string{
		`"depends": []`:     `"depends": ["other"]`,
		`"build_number": 0`: `"build_number": 9`,
		"cuthin_thinned":    "",
		">=9.0":             ">=9.1",
		"__cuda_arch":       "other",
		"h1_0_sm90":         "h2_0_sm90",
	} {
		r.says(verifyWith(1, old, replacement), "index.json")
	}
	for culprit, entries := range map[string]fileSet{
		"metadata.json": {"metadata.json": {Data: "{}"}},
		"holds just":    {"more.tar.zst": {}},
	} {
		r.writeStoredZIP("edited.conda", unpackZIP(r, path).with(entries))
		result := r.cuthin(1, "verify "+fatConda+" edited.conda --arch 90")
		r.says(result.Stdout+result.Stderr, culprit)
	}
}

func TestCondaChannelKeepsWhatItHas(t *testing.T) {
	r := newCondaRig(t)
	r.write("channel/noarch/repodata.json", `{"removed": ["gone.conda"], "packages.conda": {"other-1-0.conda": {"name": "other"}}}`)
	r.write("channel/noarch/repodata.json.zst", "stale")
	r.cuthin(0, "thin "+fatConda+" --arch 90 -o channel")
	const published = "channel/noarch/demo-1.0-h1_0_sm90.conda"
	r.says(r.read("channel/noarch/repodata.json"), "gone.conda", "other-1-0.conda", fatConda, treeHash(r.read(published)))
	r.absent("channel/noarch/repodata.json.zst")

	before := r.channelFiles("channel")
	r.cuthin(0, "thin "+fatConda+" --arch 90 -o channel")
	r.says(r.cuthin(1, "thin "+fatConda+" --arch 80,90 --each --compress zstd -o channel").Stderr, "never replaced")
	r.says(r.cuthin(1, "thin channel/noarch/"+fatConda+" --arch 90 --in-place").Stderr, "published")
	r.says(r.cuthin(1, "thin "+fatConda+" --arch 80 -o "+published).Stderr, "published")
	r.equal("the channel", r.channelFiles("channel"), before)
}

func TestCondaPlaceholderInDeviceCodeIsNotHidden(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	const placeholder = "/opt/placehold_placehold"
	r.write("k.cu", `__device__ char where[4096] = "`+placeholder+`/share"; const char *host = "`+placeholder+`/etc";
		__global__ void k(char *out) { *out = where[*out]; }`)
	r.expect(0, testkit.CUDATool(r, "nvcc"), "-shared -Xcompiler -fPIC --cudart none --no-compress k.cu -o libk.so "+
		"-gencode arch=compute_80,code=sm_80 -gencode arch=compute_90,code=sm_90")
	files := fileSet{"lib/libk.so": {Data: r.read("libk.so")}}
	paths := condaInfoListing("info/paths.json", files)["info/paths.json"].Data
	paths = strings.Replace(paths, `"path_type"`, `"file_mode": "binary", "prefix_placeholder": "`+placeholder+`", "path_type"`, 1)
	r.writeConda(fatConda, tableConda, files, fileSet{"info/index.json": {Data: tableCondaIndex}, "info/paths.json": {Data: paths}})

	r.cuthin(0, "thin "+fatConda+" --arch 90 -o channel")
	const thinned = "channel/noarch/demo-1.0-h1_0_sm90.conda"
	r.says(r.condaPart(thinned, "info")["info/paths.json"].Data, placeholder)
	r.equal("placeholders left", strings.Count(r.condaPart(thinned, "pkg")["lib/libk.so"].Data, placeholder), 2)
	r.says(r.cuthin(1, "thin "+fatConda+" --arch 90 --compress zstd -o compressed").Stderr, "libk.so", "placeholder")
	r.absent("compressed")
}

func TestDamagedCondaPackageIsRefused(t *testing.T) {
	r := newCondaRig(t)
	whole := r.read(fatConda)
	r.write("cut.conda", whole[:len(whole)/2])
	r.write("flipped.conda", flippedAt(whole, len(whole)/2))
	index := strings.Replace(tableCondaIndex, `"subdir": "noarch"`, `"subdir": "../up"`, 1)
	r.writeConda("subdir.conda", tableConda, plainFiles, fileSet{"info/index.json": {Data: index}})
	r.writeConda("unnamed.conda", tableConda, plainFiles, fileSet{"info/files": {}})
	for _, name := range []string{"cut.conda", "flipped.conda", "subdir.conda", "unnamed.conda"} {
		for _, said := range r.allRefuse(name) {
			r.says(said, name)
		}
	}
}
