//go:build unix && corpus

package e2e

import (
	"encoding/json"
	"os"
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// condaCreates has conda download and install some of the corpus's packages, and returns the paths of their files.
func (r imageRig) condaCreates(prefix string, names ...string) (files []string) {
	line := "create --yes --override-channels --channel conda-forge --prefix " + r.path(prefix)
	for _, name := range names {
		text, err := os.ReadFile(testkit.Corpus(r, name+".json"))
		r.must(err)
		var record struct{ URL string }
		r.must(json.Unmarshal(text, &record))
		line += " " + record.URL
		files = append(files, "pkgs/"+path.Base(record.URL))
	}
	result := r.try(testkit.Corpus(r, "conda"), line, r.condaEnv()...)
	r.equal("the exit code, after "+result.Stderr, result.Code, 0)
	return files
}

func (r imageRig) condaDoctorIsContent(prefix string) {
	r.Helper()
	result := r.try(testkit.Corpus(r, "conda"), "doctor --verbose --prefix "+r.path(prefix), r.condaEnv()...)
	r.says(result.Stdout, "no packages with altered files", "no packages with missing files")
}

func TestInstallersTakeAThinnedRealCondaPackage(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	fat := r.condaCreates("original", "libnvjpeg")[0]
	r.cuthin(0, "thin "+fat+" --arch 80,90 --each -o channel")
	// The solver wants the package's dependencies to exist, though it installs none.
	r.listInChannel("channel", "cuda-version=12.9", "libgcc=99", "libstdcxx=99")

	const library = "/lib/libnvjpeg.so.12"
	for _, installer := range []string{testkit.Tool(t, "micromamba"), testkit.Corpus(t, "conda")} {
		name := filepath.Base(installer)
		r.must(os.RemoveAll(r.path("pkgs"))) // each unpacks the packages itself
		r.neverSays(r.installs(installer, name+"-fat", "channel", "libnvjpeg"), "_sm")
		r.saysLike(r.installs(installer, name+"-thin", "channel", "libnvjpeg=*=*_sm90"), "_sm90$")
		r.cuthin(0, "verify original"+library+" "+name+"-thin"+library+" --arch 90")
		r.cuthin(1, "check "+name+"-thin"+library+" --arch 80")
		r.condaDoctorIsContent(name + "-thin")
	}

	// This plugin stands in for the one that detects a machine's GPU.
	r.write("plugin/gpu-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: gpu\nVersion: 1\n")
	r.write("plugin/gpu-1.dist-info/entry_points.txt", "[conda]\ngpu = gpu\n")
	r.write("plugin/gpu.py", "import os\nfrom conda.plugins import hookimpl, types\n@hookimpl\n"+
		"def conda_virtual_packages(): yield types.CondaVirtualPackage('cuda_arch', os.environ['GPU'], '0')\n")
	for _, c := range []struct{ solver, gpu, spec, want string }{
		{"libmamba", "8.9", "libnvjpeg=*=*_sm80", `libnvjpeg-\S+_sm80\s`},
		{"libmamba", "9.0", "libnvjpeg=*=*_sm80", `constraint __cuda_arch`},
		{"libmamba", "9.0", "libnvjpeg", `::libnvjpeg-\S+_\d+\s`},
		{"classic", "9.0", "libnvjpeg", `::libnvjpeg-\S+_\d+\s`},
	} {
		line := "create --dry-run --name dry --override-channels --channel file://" + r.path("channel") + " --solver " + c.solver + " " + c.spec
		result := r.try(testkit.Corpus(t, "conda"), line, append(r.condaEnv(), "PYTHONPATH="+r.path("plugin"), "GPU="+c.gpu)...)
		r.saysLike(result.Stdout+result.Stderr, c.want)
	}
}

// listInChannel lists packages that have no files, each as NAME=VERSION.
func (r imageRig) listInChannel(channel string, specs ...string) {
	packages := map[string]any{}
	for _, spec := range specs {
		name, version, _ := strings.Cut(spec, "=")
		packages[name+"-"+version+"-0.conda"] = map[string]any{
			"name": name, "version": version, "build": "0", "build_number": 0, "depends": []string{}, "subdir": "noarch", "size": 1,
		}
	}
	r.write(channel+"/noarch/repodata.json", jsonOf(map[string]any{"packages.conda": packages}))
}

// conda keeps a hash of each RECORD. cupy's is wrong as it is shipped, and so stays; demo's is right, and changes.
func TestCondaDoctorIsContentWithAThinnedEnvironment(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.condaCreates("env", "libnvjpeg", "cupy")
	files := fileSet{"demo/libsample.so": {Data: r.fixture("libsample.so")}}
	files = files.with(pipListing("sha256")("demo-1.0.dist-info/RECORD", files))
	packConda(r, fatConda, files.below("lib/python3.10/site-packages/"))
	added := r.try(testkit.Corpus(t, "conda"), "install --yes --offline --prefix "+r.path("env")+" "+r.path(fatConda), r.condaEnv()...)
	r.equal("the exit code, after "+added.Stderr, added.Code, 0)
	r.condaDoctorIsContent("env")
	r.says(r.cuthin(0, "thin env --arch 80 --in-place --json").Stdout, "demo-1.0.dist-info/RECORD", "conda-meta/demo-", "conda-meta/cupy-", "conda-meta/libnvjpeg-")
	r.condaDoctorIsContent("env")
}
