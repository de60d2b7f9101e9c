package e2e

import (
	"encoding/json"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// wheelExample copies testdata/wheel, with the small project whose sources it builds.
func wheelExample(t testing.TB, cuda string) *buildProject {
	t.Helper()
	p := copyBuildProject(t, "wheel", "wheel", cuda)
	if err := os.CopyFS(p.path("../small"), os.DirFS(testkit.Path(t, "testdata", "small"))); err != nil {
		t.Fatal(err)
	}
	return p
}

// wheelRelease runs cuthin release --wheels. The result's paths are absolute.
func wheelRelease(p *buildProject, args ...string) wheelResult {
	p.Helper()
	r := p.try(append([]string{"release", "--wheels", "--json", "-f", p.path("cuthin.toml")}, args...)...)
	var report struct{ Wheels wheelResult }
	if err := json.Unmarshal([]byte(r.Stdout), &report); r.Code != 0 || err != nil {
		p.Fatalf("cuthin release --wheels: exit %d, %v\n%s", r.Code, err, r.Stderr)
	}
	report.Wheels.notices = r.Stderr
	return report.Wheels
}

var wheelAuditedTag = regexp.MustCompile(`following\s+platform\s+tag:\s+"(\w+)"`)

// wheelAudit returns the platform tag that auditwheel finds true of a wheel, which must be the one in its name.
func wheelAudit(t testing.TB, path string) string {
	t.Helper()
	out := testkit.Run(t, "", testkit.PyTool(t, "auditwheel"), "show", path)
	m := wheelAuditedTag.FindStringSubmatch(out)
	if m == nil || !strings.HasSuffix(path, "-"+m[1]+".whl") {
		t.Fatalf("auditwheel disagrees with the name %s:\n%s", filepath.Base(path), out)
	}
	return m[1]
}

func TestWheelsOfTheExample(t *testing.T) {
	t.Parallel()
	p := wheelExample(t, testkit.CUDA(t, "12.9"))
	_, table, _ := strings.Cut(p.read("cuthin.toml"), "[wheel]")
	wheelWant(t, "docs/wheels.md", string(testkit.ReadFile(t, testkit.Path(t, "docs", "wheels.md"))), table)
	w := wheelRelease(p, "--arch", "80,90").Wheels[0]
	tag := wheelAudit(t, w.Output)
	p.equal("the wheel", w.Output, p.path("dist/wheels/blur-1.0+sm80-py3-none-"+tag+".whl"))
	if !strings.HasPrefix(tag, "manylinux_2_") {
		t.Errorf("the tag is %s", tag)
	}

	tree := wheelUnpack(t, w.Output)
	p.equal("the library is dist's", string(testkit.ReadFile(t, filepath.Join(tree, "blur", "libblur.so"))) == p.read("dist/sm_80/libblur.so"), true)
	fat := wheelUnpack(t, p.path("dist/wheels/fat/blur-1.0-py3-none-"+tag+".whl"))
	p.equal("the fat wheel's cubins", wheelCubins(t, filepath.Join(fat, "blur", "libblur.so")), "sm_80 sm_90")
	testkit.Run(t, tree, testkit.PyTool(t, "ruff"), "check", "--no-cache", "blur")
	testkit.Run(t, tree, testkit.PyTool(t, "mypy"), "--strict", "--cache-dir", os.DevNull, "blur")

	e := newWheelEnv(t, "pip")
	e.pip("install", "--index-url", wheelServe(t, p.path("dist/index/sm_80")), "blur")
	const call = "import blur\ntry: blur.blur([[1.0]], radius=99)\nexcept Exception as e: print(e)"
	wheelWant(t, "the library's own error", e.run(call, "CUTHIN_ARCH=sm_86"), "invalid argument")
	const stopped = "try: import blur\nexcept Exception as e: print(e)"
	wheelWant(t, "the error on another GPU", e.run(stopped, "CUTHIN_ARCH=sm_90"), "lacks kernels for sm_90", `pip install "blur==1.0+sm90"`)
	// An __init__.py that loads its library never reaches its last line there.
	init := filepath.Join(e.site(), "blur", "__init__.py")
	testkit.WriteFile(t, init, "from . import blur_loader\nblur_loader.load()\n")
	wheelWant(t, "the loader's error", e.run(stopped, "CUTHIN_ARCH=sm_90"), "no variant here serves sm_90", `pip install "blur==1.0+sm90"`)
	p.cuthin("verify", p.path("dist/wheels/fat/blur-1.0-py3-none-"+tag+".whl"), w.Output, "--arch", "80")

	// The user's files' times are no part of the result.
	p.write("python/blur/__init__.py", p.read("python/blur/__init__.py"))
	p.equal("a second release", wheelRelease(p, "--arch", "80,90").Wheels[0].SHA256, w.SHA256)

	p.write("dist/wheels/blurb-1-py3-none-any.whl", "another project's")
	p.edit("cuthin.toml", `"1.0"`, `"1.1"`+"\nstyle = 'variant'")
	wheelValidate(t, wheelRelease(p, "--arch", "80,90").VariantLists[0])
	wheels, _ := fs.Glob(os.DirFS(p.dir), "dist/wheels/*.whl")
	p.equal("the wheels of a new version", wheels, []string{
		"dist/wheels/blur-1.1-py3-none-" + tag + "-sm80.whl", "dist/wheels/blur-1.1-py3-none-" + tag + "-sm90.whl",
		"dist/wheels/blur-1.1-py3-none-" + tag + ".whl", "dist/wheels/blurb-1-py3-none-any.whl",
	})
	p.equal("the index still has 1.0", strings.Count(p.read("dist/index/sm_80/blur/index.html"), ".whl</a>"), 2)

	for key, want := range map[string]string{
		"max_size = '1KiB'": "Largest: blur/libblur.so",
		"max_size = 'big'":  `cuthin.toml:11: "big" is not a size`,
	} {
		p.edit("cuthin.toml", "[wheel]\n", "[wheel]\n"+key+"\n")
		r := p.try("release", "--wheels", "--arch", "80,90")
		p.equal(key+": exit code", r.Code, 1)
		wheelWant(t, "the error", r.Stderr, want)
		p.edit("cuthin.toml", key+"\n", "")
	}
	for file, want := range map[string]string{
		"blur/blur_loader.py":                       "two files would be blur/blur_loader.py",
		"blur/fast.cpython-312-x86_64-linux-gnu.so": "is an extension module",
	} {
		p.write("python/"+file, "")
		wheelWant(t, "the error", p.try("release", "--wheels", "--arch", "80,90").Stderr, want)
		os.Remove(p.path("python/" + file))
	}
}

func TestAWheelFindsTheSharedRuntime(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", "cudart = 'shared'\n[wheel]\nname = 'tiny-cuda'\nversion = '2'\nstyle = 'name'\npackage = 'tiny'\n"))
	w := wheelRelease(p).Wheels[0]
	wheelWant(t, "the name", w.Output, "tiny_cuda_gpu-2.80-py3-none-manylinux_")
	wheelWant(t, "METADATA", wheelMember(t, w.Output, "tiny_cuda_gpu-2.80.dist-info/METADATA"), "Requires-Dist: nvidia-cuda-runtime-cu12>=12.9,<13\n")

	// The toolkit's own runtime, laid out as in NVIDIA's wheel.
	const cudart = "nvidia/cuda_runtime/lib/libcudart.so.12"
	runtime := wheelPack(t, "nvidia_cuda_runtime_cu12-12.9.79", "linux_x86_64", map[string][]byte{
		cudart: testkit.ReadFile(t, filepath.Join(p.cuda, "lib", "libcudart.so.12")),
	})
	e := newWheelEnv(t, "uv")
	e.pip("install", "--no-index", "--find-links", filepath.Dir(runtime), "--find-links", filepath.Dir(w.Output), w.Output)
	got := e.run("import tiny; print(tiny.load().tiny_run(), open('/proc/self/maps').read())", "CUTHIN_ARCH=sm_80", "LD_LIBRARY_PATH=")
	wheelWant(t, "the process", got, "site-packages/"+cudart)
	p.equal("the answer", strings.Fields(got)[0], "5")

	site := filepath.Dir(e.installed()[0])
	testkit.Run(t, site, testkit.PyTool(t, "ruff"), "check", "--no-cache", "tiny")
	testkit.Run(t, site, testkit.PyTool(t, "mypy"), "--strict", "--cache-dir", os.DevNull, "tiny")
}

func TestWheelOfSeveralLibraries(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, map[string]string{
		"cuthin.toml": `arch = "sm_80"
[[library]]
name = "core"
sources = "core.cu"
exports = "core_*"
soname = "libcore.so.3"
[[library]]
name = "host-side"
sources = "host.cpp"
exports = "host_*"
libs = ["core"]
[[library]]
name = "plain"
sources = "plain.c"
exports = "plain_*"
[wheel]
name = "pair"
version = "1"
package = "acme.pair"
`,
		"core.cu": "__global__ void kernel() {}\nextern \"C\" int core_run() { kernel<<<1, 1>>>(); return 5; }\n",
		"plain.c": "int plain_run(void) { return 7; }",
		"host.cpp": `#include <condition_variable>
extern "C" int core_run();
extern "C" void host_wait(std::condition_variable *c, std::unique_lock<std::mutex> *l) { c->wait(*l); }
extern "C" int host_run() { return core_run() + 1; }
`,
	})
	w := wheelRelease(p).Wheels[0]
	wheelAudit(t, w.Output) // with GCC 12 or later, libstdc++ decides the tag
	e := newWheelEnv(t, "uv")
	e.pip("install", "--no-index", w.Output)
	p.equal("the answer", e.run("from acme import pair; print(pair.host_side_loader.load().host_run())", "CUTHIN_ARCH=sm_80"), "6")
	wheelWant(t, "with no GPU", e.run("from acme import pair\ntry: pair.host_side_loader.load()\nexcept OSError as e: print(e)"), "there is no fat library here")
	p.equal("a library that needs no GPU", e.run("from acme import pair; print(pair.plain_loader.load().plain_run())"), "7")

	p.edit("cuthin.toml", `libs = ["core"]`, `libs = ["core", "gomp"]`+"\ncxx_flags = '-fopenmp'")
	p.edit("host.cpp", "return core_run()", "\n#pragma omp parallel\ncore_run();\nreturn core_run()")
	result := wheelRelease(p)
	wheelWant(t, "the notices", result.notices, "tagged "+wheelAudit(t, result.Wheels[0].Output)+", which PyPI refuses: it needs libgomp.so.1")
}

func TestAWheelsLoadersServeWhatTheReleaseRecords(t *testing.T) {
	t.Parallel()
	p := newPartlyPortableProject(t)
	p.write("cuthin.toml", p.read("cuthin.toml")+"\n[wheel]\nname = 'tiny'\nversion = '1'\n")
	wheels := wheelRelease(p, "--arch", "7.5+PTX 8.6").Wheels
	const served = `import os, tiny
for loader in tiny.tiny_loader, tiny.front_loader:
    for gpu in "75", "86", "90":
        os.environ["CUTHIN_ARCH"] = gpu
        try: print(loader.choose().name, gpu, end=", ")
        except loader.LoadError: pass`
	for i, want := range []string{
		"libtiny.so.1 75, libtiny.so.1 86, libtiny.so.1 90, libfront.so 75, libfront.so 86, libfront.so 90, ",
		"libtiny.so.1 86, libfront.so 86, ",
	} {
		p.equal(wheels[i].GPU, testkit.Run(t, wheelUnpack(t, wheels[i].Output), testkit.PyTool(t, "python"), "-c", served), want)
	}
}

func TestAVariantWheelsLoaderServesTheLaterGPUsWhoseCodeItKeeps(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", "[wheel]\nname = 'tiny'\nversion = '1'\nstyle = 'variant'\n"))
	wheels := wheelRelease(p, "--arch", "8.0+PTX 90a 100a").Wheels
	const served = `import os, tiny
for gpu in "90", "91", "100", "103":
    os.environ["CUTHIN_ARCH"] = gpu
    try: tiny.choose(); print(gpu, end=" ")
    except tiny.LoadError: pass`
	// sm_103 installs the sm_100 wheel, which so keeps the PTX. There is no sm_91 to keep it for.
	for i, want := range map[int]string{1: "90 ", 2: "100 103 "} {
		dir := t.TempDir()
		testkit.Run(t, "", testkit.PyTool(t, "python"), "-m", "zipfile", "-e", wheels[i].Output, dir)
		p.equal(wheels[i].GPU, testkit.Run(t, dir, testkit.PyTool(t, "python"), "-c", served), want)
	}
}
