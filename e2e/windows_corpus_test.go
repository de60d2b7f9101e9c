//go:build corpus

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// call loads a DLL under wine, and returns what each function returns.
func (p *windowsProject) call(dll string, functions ...string) []string {
	p.Helper()
	if _, err := os.Stat(p.path("call.exe")); err != nil {
		p.run(testkit.Tool(p, "x86_64-w64-mingw32-gcc"), testkit.Path(p, "testdata", "windows", "call.c"), "-o", "call.exe")
	}
	printed := p.wine.Run(p, p.dir, "./call.exe", append([]string{testkit.DOSPath(p.path(dll))[2:]}, functions...)...)
	return strings.Split(strings.TrimSuffix(printed, "\n"), "\n")
}

// compiled builds, and returns the sorted sources that were compiled.
func (p *windowsProject) compiled(args ...string) (sources []string) {
	p.Helper()
	var report struct{ Commands []struct{ Label string } }
	if err := json.Unmarshal([]byte(p.cuthin(append([]string{"build", "--json"}, args...)...)), &report); err != nil {
		p.Fatal(err)
	}
	for _, c := range report.Commands {
		if source, ok := strings.CutPrefix(c.Label, "compile "); ok {
			sources = append(sources, source)
		}
	}
	slices.Sort(sources)
	return sources
}

func TestWindowsReleaseUnderWine(t *testing.T) {
	t.Parallel()
	p := newWindowsProject(t, windowsLibraries())
	p.cuthin("release")
	// Wine has no driver. The static runtime knows its version, and a launch gives cudaErrorInsufficientDriver.
	// CUDA 13's cudart.lib looks for the runtime itself in the driver, and gives cudaErrorNotSupported.
	for dll, answers := range map[string][]string{"linked.dll": {"13000", "35"}, "whole.dll": {"0", "801"}} {
		for variant, archs := range map[string][]string{"fat": {"sm_80", "sm_90"}, "sm_80": {"sm_80"}, "sm_90": {"sm_90"}} {
			file := "dist/" + variant + "/" + dll
			p.equal(file+"'s cubins", p.cubins(registeredFatbin(t, p.path(file))), archs)
			p.equal(file+" under wine", p.call(file, "runtime", "run"), answers)
		}
		p.cuthin("verify", "dist/fat/"+dll, "dist/sm_90/"+dll, "--arch", "sm_90")
	}

	p.equal("left to compile", p.compiled(), []string(nil))
	// nvcc lists this header in the system's code page.
	p.write("linked/café, thé/five.h", "#define FIVE 6\n")
	p.equal("compiled after a header changed", p.compiled(), []string{"linked/café, thé/add.cu"})
}

func TestWindowsCarriesTextUnderWine(t *testing.T) {
	t.Parallel()
	texts := []string{"two words", "a,b", "%OS%", `a&b^c>d|e`, `C:\dir\`, `say "a, b"`, `\\server\\"`, "$HOME `x`"}
	var defines, flags, names []string
	source := ""
	for i, text := range texts {
		defines = append(defines, strconv.Quote(fmt.Sprintf("DEFINE%d=%q", i, text)))
		flags = append(flags, strconv.Quote(fmt.Sprintf("/DFLAG%d=%q", i, text)))
		names = append(names, strconv.Itoa(i)+"_text")
		source += fmt.Sprintf("EXTERN_C const char *NAME(%[1]d_text)(void) { return VALUE(%[1]d); }\n", i)
	}
	flags = append(flags, `'/Imy headers\'`)
	include := func(prefix, value string) string {
		return fmt.Sprintf("#include <stdlib.h>\n#define NAME(n) %s##n\n#define VALUE(n) %s##n\n#include \"texts.h\"\n", prefix, value)
	}
	p := newWindowsProject(t, map[string]string{
		"cuthin.toml": fmt.Sprintf(`arch = "sm_80"
			linker = "lld"
			[[library]]
			name = "texts"
			sources = ["*.{cu,cpp,c}"]
			exports = ["*_text"]
			rdc = false
			defines = [%s]
			cxx_flags = [%[2]s]
			c_flags = [%[2]s]`, strings.Join(defines, ", "), strings.Join(flags, ", ")),
		"texts.h":           source,
		"my headers/mine.h": "",
		"$cuda.cu":          include("cuda", "DEFINE"),
		"defines.cpp":       include("defines", "DEFINE"),
		"cxx.cpp":           include("cxx", "FLAG") + "#include <mine.h>\n",
		"c.c":               include("c", "FLAG") + "#include <mine.h>\n",
	})
	p.cuthin("build")
	for _, prefix := range []string{"cuda", "defines", "cxx", "c"} {
		var functions []string
		for _, name := range names {
			functions = append(functions, prefix+name)
		}
		p.equal(prefix, p.call("dist/fat/texts.dll", functions...), texts)
	}

	p.write("%OS%.cu", "")
	if r := p.wine.Try(t, p.dir, p.exe, "build"); r.Code == 0 || !strings.Contains(r.Stderr, `holds "%OS%"`) {
		t.Errorf("a variable's name in a path: %+v", r)
	}
}

func TestWindowsDebugBuildUnderWine(t *testing.T) {
	t.Parallel()
	files := buildTiny("linker = 'lld'", "")
	files["host.cpp"] = "extern \"C\" int tiny_host() { return 1; }\n"
	p := newWindowsProject(t, files)
	p.cuthin("build", "--debug")
	p.equal("it runs", p.call("dist/debug/fat/tiny.dll", "tiny_run", "tiny_host"), []string{"5", "1"})

	// The symbolizer finds the PDB by the name in the DLL, after the build's own has gone.
	if err := os.RemoveAll(p.path("build")); err != nil {
		t.Fatal(err)
	}
	symbolizer := testkit.Tool(t, "llvm-symbolizer-19", "llvm-symbolizer")
	for function, line := range map[string]string{"tiny_run": "tiny.cu:2", "tiny_host": "host.cpp:1"} {
		exports := p.run(testkit.Tool(t, "llvm-readobj-19", "llvm-readobj"), "--coff-exports", "dist/debug/fat/tiny.dll")
		_, after, _ := strings.Cut(exports, "Name: "+function+"\n")
		address := strings.Fields(after)[1]
		if found := p.run(symbolizer, "--relative-address", "--obj=dist/debug/fat/tiny.dll", address); !strings.Contains(found, line) {
			t.Errorf("%s is at %s, not %s", function, found, line)
		}
	}
}
