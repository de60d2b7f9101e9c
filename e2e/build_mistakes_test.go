package e2e

import (
	"maps"
	"os"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// refused builds, and wants a failure whose first line has cause and which goes on to show evidence.
func (p *buildProject) refused(cause, evidence string, args ...string) {
	p.Helper()
	os.RemoveAll(p.path("dist"))
	r := p.try(append([]string{"build"}, args...)...)
	_, message, _ := strings.Cut(r.Stderr, "cuthin: ")
	first, rest, _ := strings.Cut(message, "\n")
	if r.Code == 0 || !strings.Contains(first, cause) || !strings.Contains(rest, evidence) {
		p.Errorf("exit %d; want %q above %q, got:\n%s", r.Code, cause, evidence, r.Stderr)
	}
	if _, err := os.Stat(p.path("dist/fat/libtiny.so")); err == nil {
		p.Errorf("a library was written in spite of %q", cause)
	}
}

func TestBuildExplainsMistakes(t *testing.T) {
	t.Parallel()
	type files = map[string]string
	for _, c := range []struct {
		name, top, library string
		files              files
		cause, evidence    string
	}{
		{name: "device function in another library",
			library: "libs = 'other'\n[[library]]\nname = 'other'\nsources = 'other/f.cu'\nexports = '*'",
			files:   files{"other/f.cu": "__device__ int f(int) { return 1; }", "tiny.cu": "__device__ int f(int); __global__ void k(int *p) { *p = f(1); } extern \"C\" void tiny_f() {}"},
			cause:   "defines f(int) for the device. A device link cannot reach into a shared library", evidence: "Undefined reference"},
		{name: "device function defined twice",
			files: files{"a.cu": "__device__ int f() { return 1; }", "tiny.cu": "__device__ int f() { return 2; } extern \"C\" void tiny_f() {}"},
			cause: "f() is defined twice", evidence: "Multiple definition"},
		{name: "missing header", files: files{"tiny.cu": `#include "gone.h"`}, cause: "gone.h was not found; add its folder to include_dirs", evidence: "No such file"},
		{name: "missing math header", files: files{"tiny.cu": `#include <cufft.h>`}, cause: "libcufft-dev", evidence: "No such file"},
		{name: "host flag given to nvcc", library: "nvcc_flags = '-Wall'", cause: `"-Xcompiler=-Wall"`, evidence: "Unknown option"},
		{name: "architecture in the flags", library: "nvcc_flags = '-arch=native'", cause: "put the architectures in arch", evidence: "| nvcc_flags"},
		{name: "instruction too new", files: files{"tiny.cu": `__global__ void k() { asm("griddepcontrol.wait;"); }`}, cause: "needs sm_90, but arch has an older GPU", evidence: "ptxas"},
		{name: "syntax error", files: files{"tiny.cu": "int f = gone;"}, cause: "compile tiny.cu: nvcc failed", evidence: "tiny.cu(1): error"},
		{name: "shell text in a path", files: files{"a$(b).cu": ""}, cause: "which nvcc would hand to a shell"},
		{name: "comma in the build folder", top: "build_dir = 'a,b'", cause: "change build_dir"},
		{name: "missing launcher", top: "launcher = 'no-such-cache'", cause: "install it, or remove the launcher key"},
		{name: "libraries in a circle", library: "libs = 'tiny'", cause: "tiny needs tiny"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			all := buildTiny(c.top, c.library)
			maps.Copy(all, c.files)
			newBuildProject(t, all).refused(c.cause, c.evidence)
		})
	}
}

// These need no device code, so each linker's wording can be tried cheaply.
func TestBuildExplainsHostLinks(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "ld.gold")
	testkit.Tool(t, "ld.lld", "ld.lld-19")
	for _, linker := range []string{"bfd", "gold", "lld"} {
		for _, c := range []struct{ library, source, cause, evidence string }{
			{"", "int gone(void); int tiny_f(void) { return gone(); }", "nothing defines gone; add its file to sources", "undefined"},
			{"", "int cufftPlan1d(void); int tiny_f(void) { return cufftPlan1d(); }", `add "cufft" to libs`, "undefined"},
			{"libs = 'gone'", "void tiny_f(void) {}", "the library gone was not found; add its folder to lib_dirs", "-lgone"},
			{"", "int shared = 2; void tiny_f(void) {}", "shared is defined twice", "other.c.o"},
			{"", "void other(void) {}", `the export pattern "tiny_*" matches nothing; correct or remove it. The library defines other, shared`, ""},
			{"c_flags = '-fvisibility=hidden'", "void tiny_f(void) {}", "tiny_f was compiled as hidden", ""},
			{"c_flags = '-flto'", "void tiny_f(void) {}", "-ffat-lto-objects", ""},
		} {
			files := buildTiny("linker = '"+linker+"'", c.library)
			delete(files, "tiny.cu")
			files["tiny.c"], files["other.c"] = c.source, "int shared = 1;"
			newBuildProject(t, files).refused(c.cause, c.evidence)
		}
	}
}

func TestBuildAllowsUndefinedOnRequest(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "allow_undefined = true\nlibs = 'cuda'")
	delete(files, "tiny.cu")
	files["tiny.c"] = "#include <cuda.h>\nint host(void); int tiny_f(void) { return host() + cuInit(0); }"
	p := newBuildProject(t, files)
	p.build()
	needs, _ := p.elf("dist/fat/libtiny.so").ImportedLibraries()
	p.equal("the driver, linked through its stub", needs[0], "libcuda.so.1")
}

func TestBuildExplainsPrebuiltObjects(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", "#KEYS"))
	manifest := p.read("cuthin.toml")
	set := func(keys string) { p.write("cuthin.toml", strings.Replace(manifest, "#KEYS", keys, 1)) }
	p.write("in/k.cu", "__global__ void k() {}\nextern \"C\" void launch() { k<<<1, 1>>>(); }")
	p.write("in/absolute.c", "int v; int *tiny_address(void) { return &v; }")
	p.nvcc("-arch=sm_80", "-Xcompiler=-fPIC", "-dc", "in/k.cu", "-o", "in/k80.o")
	p.nvcc("-arch=sm_80", "-Xcompiler=-fPIC", "-dlink", "in/k80.o", "-o", "in/dlink.o")
	p.nvcc("-gencode=arch=compute_75,code=sm_75", "-Xcompiler=-fPIC", "-dc", "in/k.cu", "-o", "in/k75.o")
	p.run(testkit.Tool(t, "ar"), "rcs", "in/lib75.a", "in/k75.o")
	p.run(testkit.Tool(t, "ar"), "rcs", "in/liblinked.a", "in/k80.o", "in/dlink.o")
	p.run(testkit.Tool(t, "gcc"), "-fno-pic", "-c", "in/absolute.c", "-o", "in/absolute.o")
	p.write("in/cut.o", p.read("in/k80.o")[:500])

	for _, c := range []struct{ keys, cause, evidence string }{
		{"objects = 'in/lib75.a'", "in/lib75.a(k75.o) has no device code for sm_80 (it has sm_75)", ""},
		{"libs = '75'\nlib_dirs = 'in'", "in/lib75.a(k75.o) has no device code for sm_80 (it has sm_75)", ""},
		{"device_link_flags = 'in/k75.o'", "in/k75.o has no device code for sm_80", "nvlink"},
		{"objects = 'in/liblinked.a'", "in/liblinked.a(dlink.o) is the result of a device link", ""},
		{"objects = 'in/k80.o'\nlink_flags = 'in/dlink.o'", "device-linked twice", "multiple definition"},
		{"link_flags = 'in/k80.o'", "missed the device link", "__cudaRegisterLinkedBinary"},
		{"link_flags = 'in/k80.o'\nallow_undefined = true", "missed the device link", "-shared"},
		{"device_link_flags = 'in/k80.o'", "the device link used an object that the host link lacks", "__fatbinwrap"},
		{"objects = 'in/absolute.o'", "not position-independent", "recompile with -fPIC"},
		{"objects = 'in/cut.o'", "in/cut.o is a damaged or incomplete ELF file", ""},
		{"objects = 'in/k.cu'", "in/k.cu is not an object file", ""},
	} {
		set(c.keys)
		p.refused(c.cause, c.evidence)
	}
	set("")
	p.edit("cuthin.toml", "'tiny_*'", "'kernel'")
	p.refused(`kernel is a kernel, which a caller can launch only through the same CUDA runtime: set cudart = "shared"`, "")
}

func TestBuildExplainsToolchains(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", ""))
	p.refused(`cannot build for sm_110; remove it from arch, or set cuda = "13.1"`, "", "--arch", "sm_110")

	// The real g++, claiming a version from the future. The toolkit's own header does the rejecting.
	p.write("future/g++", "#!/bin/sh\nexec "+testkit.Tool(t, "g++")+" -U__GNUC__ -D__GNUC__=99 \"$@\"\n")
	os.Chmod(p.path("future/g++"), 0o755)
	p.env = []string{"CUDAHOSTCXX=" + p.path("future/g++")}
	p.refused("rejects the host compiler "+p.path("future/g++")+" (unsupported GNU version! gcc versions later than 14 are not supported); set host_compiler", "host_config.h")

	p.env = []string{"PATH="}
	p.refused("no GPU was found", "", "--arch", "native")
	p.refused("no C++ compiler was found", "")

	p.env, p.cuda = nil, testkit.CUDA(t, "13.1")
	p.refused(`cannot build for sm_61; remove it from arch, or set cuda = "12.9"`, "", "--arch", "GTX 1060")
	p.cuda = p.dir
	p.refused("CUDA_HOME is "+p.dir+", which has no bin/nvcc", "")
}
