package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// hostProject has one C source, so that its builds are quick.
func hostProject(t *testing.T, top, library, source string) *buildProject {
	files := buildTiny(top, library)
	delete(files, "tiny.cu")
	files["f.c"] = source
	return newBuildProject(t, files)
}

// wantValue builds, calls tiny_f, and checks that a second build has nothing to do.
func (p *buildProject) wantValue(after string, want int) {
	p.Helper()
	p.build()
	p.equal("the value after "+after, p.call("dist/fat/libtiny.so", "tiny_f"), fmt.Sprintln(want))
	p.equal("a second build after "+after, p.build(), []string(nil))
}

func TestRebuildSeesNewHeaders(t *testing.T) {
	t.Parallel()
	p := hostProject(t, "", "include_dirs = ['first', 'last']\nc_flags = '-isystem system -Ilater @more'", `
#include "sub/a.h"
#define NAME(x) <x.h>
#include NAME(b)
#if __has_include(<optional.h>)
#define C 100
#else
#define C 0
#endif
int tiny_f(void) { return A + B + C + D; }`)
	p.write("first/.keep", "")
	p.write("more", "-DD=0")
	p.write("last/sub/a.h", "#define A 1")
	p.write("system/b.h", "#define B 10")
	p.wantValue("nothing", 11)
	for _, c := range []struct {
		file, text string
		want       int
	}{
		{"first/sub/a.h", "#define A 2", 12},
		{"sub/a.h", "#define A 3", 13},
		{"later/b.h", "#define B 20", 23},
		{"last/optional.h", "", 123},
		{"more", "-DD=1000", 1123},
	} {
		p.write(c.file, c.text)
		p.wantValue("writing "+c.file, c.want)
	}
	os.Remove(p.path("last/optional.h"))
	p.wantValue("removing a header that was only asked about", 1023)
	p.write("first/unrelated.h", "")
	p.equal("a build after a header that nothing names", p.build(), []string(nil))
}

func TestRebuildSeesLibraries(t *testing.T) {
	t.Parallel()
	for _, linker := range []string{"bfd", "gold", "mold"} {
		t.Run(linker, func(t *testing.T) {
			t.Parallel()
			testkit.Tool(t, "ld."+linker)
			p := hostProject(t, "linker = '"+linker+"'", "link_flags = ['-Wl,-L,first', '-Wl,-L,my libs', '-ldep', '-Wl,-Map,link.map']",
				"int dep(void); int tiny_f(void) { return dep(); }")
			compile := func(value int) {
				p.write("my libs/dep.c", fmt.Sprintf("int dep(void) { return %d; }", value))
				p.run(testkit.Tool(t, "gcc"), "-fPIC", "-c", "my libs/dep.c", "-o", "my libs/dep.o")
			}
			archive := func(value int, options, name string) {
				compile(value)
				p.run(testkit.Tool(t, "ar"), options, name, "my libs/dep.o")
			}
			archive(1, "rcs", "my libs/libdep.a")
			p.wantValue("nothing", 1)
			archive(2, "rcs", "my libs/libdep.a")
			p.wantValue("a change to the archive", 2)
			p.write("first/.keep", "")
			archive(3, "rcsT", "first/libdep.a")
			p.wantValue("a new archive in an earlier folder", 3)
			compile(4)
			p.wantValue("a change to a thin archive's member", 4)
			archive(5, "rcs", "first/real.a")
			p.write("first/libdep.so", "INPUT(real.a)")
			p.wantValue("a new linker script", 5)
			archive(6, "rcs", "first/real.a")
			p.wantValue("a change to what the script names", 6)
		})
	}
}

func TestRebuildSeesWhatNvccReads(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", "nvcc_flags = '-I=first,last'\ndevice_link_flags = '-Ldeps -ldep'\nlink_flags = '-Ldeps -ldep'"))
	p.write("last/a.h", "#define A 1")
	p.write("tiny.cu", "#include <a.h>\n__device__ int dep();\n__global__ void k(int *p) { *p = dep(); }\nextern \"C\" int tiny_f() { return A; }")
	archive := func(value string) {
		p.write("deps/dep.cu", "__device__ int dep() { return "+value+"; }")
		p.nvcc("-arch=sm_80", "-Xcompiler=-fPIC", "-rdc=true", "-lib", "deps/dep.cu", "-o", "deps/libdep.a")
	}
	archive("0x1111")
	p.wantValue("nothing", 1)
	archive("0x2222")
	p.equal("after a change to the archive", p.build(), []string{"device-link tiny", "link libtiny.so"})
	p.write("first/a.h", "#define A 2")
	p.wantValue("a new header", 2)
}

func TestAssertsAreOffUnlessAskedFor(t *testing.T) {
	t.Parallel()
	const source = "#include <assert.h>\nint tiny_f(void) { int n = 0; assert(++n); return n; }"
	for keys, want := range map[string]int{"": 0, "asserts = true": 1, "c_flags = '-UNDEBUG'": 1, "defines = 'NDEBUG=2'": 0} {
		p := hostProject(t, "", keys, source)
		p.equal("a warning with "+keys, strings.Contains(p.said("build"), "redefined"), false)
		p.equal("asserts with "+keys, p.call("dist/fat/libtiny.so", "tiny_f"), fmt.Sprintln(want))
		if keys == "" {
			p.build("--debug")
			p.equal("asserts of a debug build", p.call("dist/debug/fat/libtiny.so", "tiny_f"), "1\n")
		}
	}
}

func TestRebuildSeesNewOpenCLHeaders(t *testing.T) {
	t.Parallel()
	needOpenCLTools(t)
	p := newBuildProject(t, map[string]string{
		"cuthin.toml": "arch = 80\n[[opencl]]\nname = 'k'\nsources = 'src/k.cl'\ninclude_dirs = 'include'\nformat = 'ptx'",
		"src/k.cl":    "#include \"a.h\"\n__kernel void k(__global int *p) { *p = A; }\n",
		"include/a.h": "#define A 1111\n",
	})
	p.build()
	p.write("src/a.h", "#define A 2222\n")
	p.build()
	p.equal("the new header's value", strings.Contains(p.read("dist/sm_80/k.ptx"), "2222"), true)
	p.equal("a second build", p.build(), []string(nil))
}
