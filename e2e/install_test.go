package e2e

import (
	"debug/elf"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// installProject has a library with a kernel, and one without that needs it.
var installProject = map[string]string{
	"cuthin.toml": `arch = ["sm_80", "sm_90"]
[[library]]
name = "core"
version = "1.2.3"
soname = "libcore.so.1"
sources = "core.cu"
headers = "include"
exports = "core_*"
[[library]]
name = "front"
version = "2.0.0-rc1"
sources = "front.c"
headers = "include"
libs = "core"
exports = "front"
`,
	"core.cu":                   "__global__ void kernel() {}\nextern \"C\" int core_run() { kernel<<<1, 1>>>(); return 5; }\n",
	"front.c":                   "int core_run(void); int front(void) { return core_run() + 1; }\n",
	"include/api.h":             "#include \"detail/declared.h\"\n",
	"include/detail/declared.h": "int core_run(void); int front(void);\n",
	"include/.api.h.swp":        "an editor's",

	"consumer/main.c": "#include <api.h>\n#include <stdio.h>\nint main(void) { printf(\"%d %d\\n\", core_run(), front()); }\n",
	"consumer/CMakeLists.txt": `cmake_minimum_required(VERSION 3.19)
project(consumer C)
foreach(wanted 1 1.2.3 "1.2.3;EXACT" "1.2;EXACT" 1.3 0.9 2 0.5...1.2.3 0.5...<1.2.3)
  unset(core_DIR CACHE)
  find_package(core ${wanted} QUIET)
  string(APPEND found ${core_FOUND})
endforeach()
message(STATUS "versions found: ${found}")
find_package(front 2.0 REQUIRED)
add_executable(main main.c)
target_link_libraries(main front::front)
install(IMPORTED_RUNTIME_ARTIFACTS core::core DESTINATION bundled)
`,
}

func (p *buildProject) install(args ...string) (result struct {
	Prefix, Variant string
	Files           []string
}) {
	p.Helper()
	if err := json.Unmarshal([]byte(p.cuthin(append([]string{"install", "--json"}, args...)...)), &result); err != nil {
		p.Fatal(err)
	}
	return result
}

// linkedBySoname requires that a folder's libcore.so.1 is the file, and libcore.so a link to it.
func (p *buildProject) linkedBySoname(folder string) {
	p.Helper()
	info, err := os.Lstat(p.path(folder + "/libcore.so.1"))
	p.equal(folder+": the soname is the real file", err == nil && info.Mode().IsRegular(), true)
	target, _ := os.Readlink(p.path(folder + "/libcore.so"))
	p.equal(folder+": the link", target, "libcore.so.1")
}

func (p *buildProject) refuses(cause string, args ...string) {
	p.Helper()
	r := p.try(args...)
	if r.Code == 0 || !strings.Contains(r.Stderr, cause) {
		p.Errorf("cuthin %q should fail with %q: %+v", args, cause, r)
	}
}

func TestInstallServesConsumersFromAMovedPrefix(t *testing.T) {
	t.Parallel()
	cmake, pkgConfig := testkit.Tool(t, "cmake"), testkit.Tool(t, "pkg-config")
	p := newBuildProject(t, installProject)
	p.env = []string{"DESTDIR=" + p.path("stage")}
	staged := p.install("--prefix", "/opt/kernels")
	p.env = []string{"DESTDIR="}
	p.equal("the prefix", staged.Prefix, p.path("stage/opt/kernels"))
	p.equal("the files", staged.Files, []string{
		"include/api.h", "include/detail/declared.h",
		"lib/cmake/core/coreConfig.cmake", "lib/cmake/core/coreConfigVersion.cmake",
		"lib/cmake/front/frontConfig.cmake", "lib/cmake/front/frontConfigVersion.cmake",
		"lib/libcore.so", "lib/libcore.so.1", "lib/libfront.so", "lib/pkgconfig/core.pc", "lib/pkgconfig/front.pc",
	})
	const moved = "moved here"
	p.run("mv", staged.Prefix, moved)
	p.linkedBySoname(moved + "/lib")
	p.equal("the fat library", p.cubins(moved+"/lib/libcore.so"), []string{"sm_80", "sm_90"})

	configured := p.run(cmake, "-S", "consumer", "-B", "out", "-DCMAKE_PREFIX_PATH="+p.path(moved))
	if !strings.Contains(configured, "versions found: 111000010") {
		t.Errorf("CMake accepted the wrong versions:\n%s", configured)
	}
	p.run(cmake, "--build", "out")
	p.equal("built with CMake", p.run(p.path("out/main")), "5 6\n")
	p.run(cmake, "--install", "out", "--prefix", p.path("app"))
	p.equal("the copy that CMake bundles", p.call("app/bundled/libcore.so.1", "core_run"), "5\n")

	search := []string{"PKG_CONFIG_PATH=" + p.path(moved+"/lib/pkgconfig"), "LD_LIBRARY_PATH=" + p.path(moved+"/lib")}
	r := testkit.Try(t, p.dir, search, "sh", "-ec", `"$0" --modversion core; eval "gcc consumer/main.c -o main $("$0" --cflags --libs front)"; ./main`, pkgConfig)
	p.equal("built with pkg-config", r, testkit.Result{Stdout: "1.2.3\n5 6\n"})

	// A thin variant replaces the fat one, under programs that are built already.
	p.equal("for an RTX 4090", p.install("--prefix", moved, "--arch", "RTX 4090").Variant, "sm_80")
	p.equal("its cubins", p.cubins(moved+"/lib/libcore.so"), []string{"sm_80"})
	p.equal("the program, with that", p.run(p.path("out/main")), "5 6\n")
	p.equal("for two generations", p.install("--prefix", "both", "--arch", "sm_80,sm_90").Variant, "fat")

	p.refuses("no variant of core serves sm_75", "install", "--prefix", "refused", "--arch", "sm_75")
	p.refuses("does not know sm_990", "install", "--prefix", "refused", "--arch", "sm_990")
	p.refuses("their own folder", "install", "--prefix", ".")
	p.write("other/api.h", "different")
	p.edit("cuthin.toml", `headers = "include"`, `headers = "other"`)
	p.refuses("would both be installed as include/api.h", "install", "--prefix", "refused")
	p.edit("cuthin.toml", `"1.2.3"`, `'1") #'`)
	p.refuses("cannot compare the version", "install", "--prefix", "refused")
	_, err := os.Stat(p.path("refused"))
	p.equal("a refusal wrote nothing", os.IsNotExist(err), true)

	// The soname stays the real file when a library is linked again.
	p.write("cuthin.toml", installProject["cuthin.toml"])
	p.edit("cuthin.toml", `exports = "core_*"`, "exports = 'core_*'\nlink_flags = '-s'")
	p.cuthin("release")
	p.linkedBySoname("dist/fat")
	p.linkedBySoname("dist/sm_80")
	p.equal("the path in release.json", p.releaseRecord().Libraries[0].Variants[1].Path, "sm_80/libcore.so")
	testkit.Run(t, p.path("dist"), "sha256sum", "-c", "SHA256SUMS")

	p.edit("cuthin.toml", `soname = "libcore.so.1"`, "")
	p.cuthin("release")
	p.equal("with no soname any more", p.call("dist/sm_80/libfront.so", "front"), "6\n")
	p.equal("the old soname is gone", strings.Contains(strings.Join(p.distFiles(), " "), ".so.1"), false)

	// The loader does not know the toolkit's folder, so CMake has to lead it there.
	p.edit("cuthin.toml", "link_flags = '-s'", "cudart = 'shared'")
	p.install("--prefix", moved)
	p.run(cmake, "-S", "consumer", "-B", "out", "-DCUDAToolkit_ROOT="+p.cuda)
	p.run(cmake, "--build", "out")
	p.equal("with the shared runtime", p.run(p.path("out/main")), "5 6\n")
}

func TestBuildTakesAVersionScript(t *testing.T) {
	t.Parallel()
	const script = "API_1 { global: api_old; api_archived; api_sum; local: *; };\nAPI_2 { global: api_sum; extern \"C++\" { api::*; }; } API_1;\n"
	p := newBuildProject(t, map[string]string{
		"cuthin.toml": "arch = 'sm_80'\n[[library]]\nname = 'api'\nsources = 'api.cu'\nobjects = 'libextra.a'\nversion_script = 'api.map'\n",
		"api.map":     "\ufeff# As Notepad saves it.\r\n" + strings.ReplaceAll(script, "\n", "\r\n"),
		"api.cu": `__global__ void kernel() {}
namespace api { int size() { return 0; } }
extern "C" int api_old() { kernel<<<1, 1>>>(); return 1; }
extern "C" int sum_1() { return 10; }
extern "C" int sum_2() { return 20; }
asm(".symver sum_1,api_sum@API_1");
asm(".symver sum_2,api_sum@@API_2");
`,
		"archived.c": "int api_archived(void) { return 7; }",
		"unused.c":   "int nowhere(void); int unused(void) { return nowhere(); }",
	})
	p.run(testkit.Tool(t, "gcc"), "-fPIC", "-c", "archived.c", "unused.c")
	p.run(testkit.Tool(t, "ar"), "rcs", "libextra.a", "archived.o", "unused.o")
	r := p.try("release")
	if r.Code != 0 || strings.Contains(r.Stderr, "api.map") {
		t.Fatalf("release: %+v", r)
	}
	const variant = "dist/sm_80/libapi.so"
	p.equal("exports", p.exports(variant),
		[]string{"API_1", "API_2", "_ZN3api4sizeEv@@API_2", "api_archived@@API_1", "api_old@@API_1", "api_sum@@API_2", "api_sum@API_1"})
	p.equal("calls", p.call(variant, "api_sum", "api_archived"), "20\n7\n")
	soname, _ := p.elf(variant).DynString(elf.DT_SONAME)
	p.equal("soname", soname, []string{"libapi.so"})

	// The archive's other member would not link, so this also shows that it stays out.
	p.write("api.map", "API_1 { api_gone; }; API_2 { api_old; } API_1;")
	r = p.try("build")
	for _, warning := range []string{"names api_gone", "exports nvcc's symbols"} {
		if r.Code != 0 || !strings.Contains(r.Stderr, warning) {
			t.Errorf("no warning that it %s: %+v", warning, r)
		}
	}
	p.write("api.map", "API_1 { local: *; }; API_2 { local: *; };")
	p.refuses("api.map exports nothing", "build")
	p.write("api.map", "{\n global: api_old\n local: *; };")
	p.refuses("api.map: line 3", "build")
}
