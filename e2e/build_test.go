package e2e

import (
	"debug/elf"
	"encoding/json"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestBuildFeatures(t *testing.T) {
	t.Parallel()
	for version, runtime := range map[string]string{"12.9": "12090", "13.1": "13010"} {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			p := copyBuildProject(t, "features", "my kernels é", testkit.CUDA(t, version))
			p.prebuild("-gencode=arch=compute_90,code=sm_90")
			p.build()
			dynamic := func(name string, tag elf.DynTag) []string {
				values, _ := p.elf("dist/fat/" + name).DynString(tag)
				return values
			}

			// Each language got its defines letter for letter, and libcore is found through $ORIGIN.
			const text = "a, b \"c\" \\ $HOME `id` 'd' é\n"
			p.equal("results", p.call("dist/fat/libfeatures.so", "features_cuda_text", "features_cxx_text", "features_c", "features_runtime"),
				text+text+"103\n"+runtime+"\n")
			p.equal("exports", p.exports("dist/fat/libfeatures.so"), []string{
				"_ZN6shapes4areaEi", "_ZZN6shapes5callsEvE1n", "features_c", "features_cuda_text", "features_cxx_text",
				"features_nested", "features_prebuilt", "features_runtime", "vendor_run",
			})
			if symbols := p.run(testkit.Tool(t, "readelf"), "-W", "--dyn-syms", "dist/fat/libfeatures.so"); strings.Contains(symbols, "UNIQUE") {
				t.Errorf("a GNU_UNIQUE export would block dlclose:\n%s", symbols)
			}
			p.equal("rpath", slices.Concat(dynamic("libfeatures.so", elf.DT_RUNPATH), dynamic("libfeatures.so", elf.DT_RPATH)), []string{"$ORIGIN/../lib,64:$ORIGIN"})
			p.equal("soname", dynamic("libcore.so", elf.DT_SONAME), []string{"libcore.so.1"})
			if flags, _ := p.elf("dist/fat/libfeatures.so").DynValue(elf.DT_FLAGS); len(flags) == 0 || flags[0]&uint64(elf.DF_BIND_NOW) == 0 {
				t.Error("link_flags did not reach the linker")
			}

			sharedRuntime := "libcudart.so." + version[:2]
			p.equal("a static runtime is needed", slices.Contains(dynamic("libfeatures.so", elf.DT_NEEDED), sharedRuntime), false)
			p.equal("a shared runtime is needed", slices.Contains(dynamic("libkernels.so", elf.DT_NEEDED), sharedRuntime), true)
			p.equal("exported kernels", p.exports("dist/fat/libkernels.so"), []string{"_ZN3ops5scaleIiEEvPT_S1_", "fill"})

			hasCode := func(library, function string) bool {
				return strings.Contains(p.run(testkit.CUDATool(t, "cuobjdump"), "-res-usage", "dist/fat/"+library), "Function "+function+":")
			}
			for _, function := range []string{"_Z3addii", "_Z6triplei", "_Z5sevenPi", "_Z5childPi"} {
				p.equal(function+" was device-linked", hasCode("libfeatures.so", function), true)
			}
			p.equal("LTO kept the kernel", hasCode("liblto.so", "_Z6acrossPi"), true)
			p.equal("LTO left a call across files", hasCode("liblto.so", "_Z3addii"), false)
			p.equal("a second build", p.build(), []string(nil))
		})
	}
}

func TestBuildWithEachLinker(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "ld.gold")
	testkit.Tool(t, "ld.lld", "ld.lld-19")
	p := newBuildProject(t, buildTiny("linker = 'bfd'", "link_flags = '-Wl,--gc-sections'"))
	p.build()
	old := "bfd"
	for _, linker := range []string{"lld", "gold", "bfd"} {
		p.edit("cuthin.toml", old, linker)
		old = linker
		p.equal("tools run for "+linker, p.build(), []string{"link libtiny.so"})
		file := p.read("dist/fat/libtiny.so")
		p.equal(linker+": linked by lld", strings.Contains(file, "Linker: "), linker == "lld")
		p.equal(linker+": linked by gold", strings.Contains(file, ".note.gnu.gold-version"), linker == "gold")

		p.run(testkit.Tool(t, "strip"), "--strip-all", "dist/fat/libtiny.so", "-o", "stripped.so")
		p.equal(linker+": result", p.call("stripped.so", "tiny_run"), "5\n")
		p.equal(linker+": exports", p.exports("stripped.so"), []string{"tiny_run"})
		p.equal(linker+": cubins", p.cubins("stripped.so"), []string{"sm_80"})
		f := p.elf("stripped.so")
		if note := f.Section(".note.cuthin"); note == nil || note.Type != elf.SHT_NOTE {
			t.Errorf("%s: the note did not survive --gc-sections and strip", linker)
		}
		if !slices.ContainsFunc(f.Progs, func(h *elf.Prog) bool { return h.Type == elf.PT_GNU_STACK && h.Flags&elf.PF_X == 0 }) {
			t.Errorf("%s: the stack is executable", linker)
		}
	}
}

func TestBuildWithClang(t *testing.T) {
	t.Parallel()
	files := buildTiny("host_compiler = '"+testkit.Tool(t, "clang++-19", "clang++")+"'", "")
	files["tiny.cu"] += "extern \"C\" int tiny_cuda() { return __clang__; }\n"
	files["plain.c"] = "int tiny_c(void) { return __clang__; }\n"
	p := newBuildProject(t, files)
	p.build()
	p.equal("results", p.call("dist/fat/libtiny.so", "tiny_cuda", "tiny_c"), "1\n1\n")
}

func TestBuildWritesCompileCommands(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "defines = 'N=2'\ninclude_dirs = 'a, b'")
	files["a, b/@a 'b' (é).cu"] = files["tiny.cu"] + "#include \"n.h\"\n"
	delete(files, "tiny.cu")
	files["-host #1.cpp"] = "#include <cuda_runtime_api.h>\n#include \"n.h\"\n"
	files["a, b/n.h"] = "static_assert(N == 2, \"\");\n"
	p := newBuildProject(t, files)
	p.edit("cuthin.toml", "'*.{", "'**/*.{")
	p.build()
	p.equal("a second build", p.build(), []string(nil))
	var entries []struct {
		Directory, File, Output string
		Arguments               []string
	}
	if err := json.Unmarshal([]byte(p.read("build/compile_commands.json")), &entries); err != nil || len(entries) != 2 {
		t.Fatalf("%d entries, %v", len(entries), err)
	}
	for _, e := range entries {
		os.Remove(p.path(e.Output))
		testkit.Run(t, e.Directory, e.Arguments[0], e.Arguments[1:]...)
		p.read(e.File)
		p.read(e.Output)
	}
}

func TestBuildDryRunNeedsNoTools(t *testing.T) {
	t.Parallel()
	p := copyBuildProject(t, "small", "small", "")
	p.env = []string{"PATH=", "CUDA_PATH=", "CONDA_PREFIX=", "XDG_CACHE_HOME=" + p.path("cache")}
	for target, wants := range map[string][]string{
		"linux":   {"-gencode=arch=compute_90,code=sm_90", " -rdc=true ", " -dlink ", "g++ -shared", "-lcudart_static"},
		"windows": {"-Xcompiler /MD", " -rdc=true ", " -dlink ", "link.exe ", "/DEF:build/windows/blur/blur.def", "/IMPLIB:", "cudart_static.lib", "dist/fat/blur.lib"},
	} {
		plan := p.cuthin("build", "--dry-run", "--target", target)
		for _, want := range wants {
			if !strings.Contains(plan, want) {
				t.Errorf("the %s plan lacks %q:\n%s", target, want, plan)
			}
		}
	}
	for _, name := range []string{"build", "dist", "cache"} {
		if _, err := os.Stat(p.path(name)); err == nil {
			t.Errorf("a dry run made %s", name)
		}
	}
	if r := p.try("build", "--target", "windows"); r.Code != 1 || !strings.Contains(r.Stderr, "dry run") {
		t.Errorf("building for Windows here: %+v", r)
	}
}

func TestDoctor(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, nil)
	var report struct {
		Toolkit    struct{ Version, Source string }
		TrialBuild bool `json:"trial_build"`
	}
	if err := json.Unmarshal([]byte(p.cuthin("doctor", "--json")), &report); err != nil {
		t.Fatal(err)
	}
	if !strings.HasPrefix(report.Toolkit.Version, "12.9.") || report.Toolkit.Source != "CUDA_HOME" || !report.TrialBuild {
		t.Errorf("report: %+v", report)
	}
	p.env = []string{"CXX=no-such-compiler"}
	if r := p.try("doctor"); r.Code != 1 || !strings.Contains(r.Stdout, `problem: CXX is "no-such-compiler"`) {
		t.Errorf("with no compiler: %+v", r)
	}
}
