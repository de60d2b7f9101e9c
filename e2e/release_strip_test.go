package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

const hiddenFunction = "__attribute__((noinline)) int hidden(void) { return 7; }\nint tiny_host(void) { return hidden(); }\n"

// gdbKnowsHidden reports whether gdb, given a library alone, finds the line of hiddenFunction.
func (p *buildProject) gdbKnowsHidden(library string, flags ...string) bool {
	p.Helper()
	args := slices.Concat([]string{"-nx", "-batch"}, flags, []string{"-ex", "info line hidden", library})
	r := testkit.Try(p, p.dir, []string{"DEBUGINFOD_URLS="}, testkit.Tool(p, "gdb"), args...)
	if strings.Contains(r.Stderr, "warning") {
		p.Errorf("gdb on %s: %s", library, r.Stderr)
	}
	return strings.HasPrefix(r.Stdout, `Line 1 of "host.c"`)
}

func TestReleaseStripsIntoSymbols(t *testing.T) {
	t.Parallel()
	files := buildTiny("strip = true", "c_flags = '-g'\nsoname = 'libtiny.so.1'\n[wheel]\nname = 'tiny'\nversion = '1.0'")
	files["host.c"] = hiddenFunction
	p := newBuildProject(t, files)
	wheel := wheelUnpack(t, wheelRelease(p, "--arch", "80,90").Wheels[0].Output)
	p.run(testkit.Tool(t, "sh"), "-c", "cd dist && sha256sum -c SHA256SUMS | grep 'symbols/libtiny.so.debug: OK'")
	for _, variant := range []string{"fat", "sm_80", "sm_90"} {
		library := "dist/" + variant + "/libtiny.so"
		wantStripped(t, p.path(library))
		p.equal(variant+": runs", p.call(library, "tiny_run", "tiny_host"), "5\n7\n")
		p.equal(variant+": gdb finds the symbols", p.gdbKnowsHidden(library), true)
	}

	checkCopy := func(library string) {
		t.Helper()
		wantStripped(t, library)
		byID := "set debug-file-directory " + p.path("dist/symbols")
		p.equal(library+": gdb alone", p.gdbKnowsHidden(library), false)
		p.equal(library+": gdb with the folder", p.gdbKnowsHidden(library, "-iex", byID), true)
	}
	checkCopy(filepath.Join(wheel, "tiny", "libtiny.so.1"))
	// This builds again, for the manifest's own GPU.
	p.env = []string{"DESTDIR="}
	p.cuthin("install", "--prefix", "prefix")
	checkCopy(p.path("prefix/lib/libtiny.so.1"))
	links, _ := filepath.Glob(p.path("dist/symbols/.build-id/*/*"))
	p.equal("links after a second build", len(links), 1)

	p.edit("cuthin.toml", "strip = true", "")
	p.cuthin("release")
	p.equal("the library has its symbols again", p.elf("dist/sm_80/libtiny.so").Section(".symtab") != nil, true)
	if _, err := os.Stat(p.path("dist/symbols")); err == nil {
		t.Errorf("dist/symbols is left: %v", p.distFiles())
	}
}

func TestBuildStripsPrograms(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, map[string]string{
		"cuthin.toml": "arch = 'sm_80'\nstrip = true\n[[program]]\nname = 'tool'\nsources = 'host.c'\nc_flags = '-g'",
		"host.c":      hiddenFunction + "int main(void) { return tiny_host() - 7; }",
	})
	p.build()
	wantStripped(t, p.path("dist/fat/tool"))
	p.equal("gdb finds the symbols", p.gdbKnowsHidden("dist/fat/tool"), true)
	p.write("copy", p.read("dist/fat/tool"))
	p.equal("and those of a copy", p.gdbKnowsHidden("copy", "-iex", "set debug-file-directory "+p.path("dist/symbols")), true)
}

func TestBuildDropsOnlyWhatIsUnused(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "")
	files["host.c"] = `int unused(void) { return 1; }
static int started;
__attribute__((constructor)) static void start(void) { started = 3; }
int tiny_started(void) { return started; }`
	p := newBuildProject(t, files)
	const library = "dist/fat/libtiny.so"
	hasUnused := func() bool { return strings.Contains(p.run(testkit.Tool(t, "nm"), library), " unused\n") }

	p.build()
	p.equal("the unused function", hasUnused(), false)
	p.equal("the exports and the constructor", p.call(library, "tiny_run", "tiny_started"), "5\n3\n")
	p.equal("cubins", p.cubins(library), []string{"sm_80"})
	for _, section := range []string{".note.cuthin", ".nvHRKE", "__nv_module_id", "__nv_relfatbin"} {
		p.equal(section+" stays", p.elf(library).Section(section) != nil, true)
	}

	// Only a program that reads the file would find this.
	p.write("about.c", `__attribute__((section("about"), used)) static const char text[] = "a plugin";`)
	p.build()
	p.equal("a section that a source named stays", p.elf(library).Section("about") != nil, true)

	os.Remove(p.path("about.c"))
	p.write("cuthin.toml", p.read("cuthin.toml")+"link_flags = '-Wl,--no-gc-sections'")
	p.build()
	p.equal("the unused function, on request", hasUnused(), true)
}
