package e2e

import (
	"debug/elf"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// flagsProject prints the macro TEXT as each language sees it.
func flagsProject(t *testing.T, keys string) *buildProject {
	return newBuildProject(t, map[string]string{
		"cuthin.toml": "arch = 80\n[[library]]\nname = 'a'\nsources = 'a.*'\nexports = 'in_*'\n" + keys +
			"\n[[program]]\nname = 'show'\nsources = 'main.c'\nlibs = 'a'\ntest = true\n",
		"a.c":   "#include <text.h>\nconst char *in_c(void) { return TEXT; }",
		"a.cpp": "#include <text.h>\nextern \"C\" const char *in_cxx() { return TEXT; }",
		"a.cu":  "#include <text.h>\n__global__ void kernel() {}\nextern \"C\" const char *in_cuda() { return TEXT; }",
		"main.c": "#include <stdio.h>\nconst char *in_c(void), *in_cxx(void), *in_cuda(void);\n" +
			`int main(void) { printf("%s|%s|%s", in_c(), in_cxx(), in_cuda()); }`,
	})
}

func TestFlagsFromTheEnvironment(t *testing.T) {
	t.Parallel()
	p := flagsProject(t, "")
	conda := p.path("my env, $(touch ran)")
	testkit.WriteFile(t, conda+"/include/text.h", "#define TEXT ALL OWN\n")
	// What conda-forge's compilers and dpkg-buildflags set, together.
	compile := "-march=nocona -mtune=haswell -ftree-vectorize -fPIC -fstack-protector-strong -fno-plt -O2 -ffunction-sections -pipe " +
		"-g -ffile-prefix-map='" + p.dir + "'=. -flto=auto -ffat-lto-objects -Wformat -Werror=format-security"
	p.env = []string{
		"CPPFLAGS=-DNDEBUG -D_FORTIFY_SOURCE=2 -O2 -Wdate-time -Wp,-D_GLIBCXX_ASSERTIONS -isystem '" + conda + `/include' -DALL='"a, $(touch ran) "'`,
		"CFLAGS=" + compile + ` -DOWN=\"c\"`,
		"CXXFLAGS=-fvisibility-inlines-hidden -std=c++17 -fmessage-length=0 " + compile + ` -DOWN=\"c++\"`,
		`CUDAFLAGS=-lineinfo -DOWN='"cuda, too"'`,
		"LDFLAGS=-flto=auto -Wl,-O2 -Wl,--sort-common -Wl,--as-needed -Wl,-z,relro -Wl,-z,now -Wl,--disable-new-dtags -Wl,--gc-sections " +
			"-Wl,--allow-shlib-undefined -Wl,-rpath,/opt/conda/lib -Wl,-rpath-link,/opt/conda/lib -L/opt/conda/lib -pie -Wl,-rpath,/opt/asked",
	}
	if p.run(testkit.Tool(t, "uname"), "-m") != "x86_64\n" {
		for i, value := range p.env {
			p.env[i] = strings.Replace(value, "-march=nocona -mtune=haswell", "", 1)
		}
	}
	p.cuthin("release")
	p.equal("the macros", p.run(p.path("dist/sm_80/show")), "a, $(touch ran) c|a, $(touch ran) c++|a, $(touch ran) cuda, too")
	if _, err := os.Stat(p.path("ran")); err == nil {
		t.Error("a shell read a flag")
	}
	p.equal("the cubins", p.cubins("dist/sm_80/liba.so"), []string{"sm_80"})
	for file, want := range map[string]string{"liba.so": "/opt/asked", "show": "$ORIGIN:$ORIGIN/../lib:/opt/asked"} {
		runPath, _ := p.elf("dist/sm_80/" + file).DynString(elf.DT_RPATH)
		p.equal("the run path of "+file, runPath, []string{want})
	}

	p.equal("with no change", p.build(), []string(nil))
	p.env = append(p.env, `CXXFLAGS=-flto -fPIE -DOWN=\"new\"`)
	ran := p.build()
	p.equal("what CXXFLAGS compiles", []bool{slices.Contains(ran, "compile a.cpp"), slices.Contains(ran, "compile a.cu")}, []bool{true, false})
	p.equal("the new macro", strings.Contains(p.run(p.path("dist/fat/show")), " new|"), true)

	if debug := p.cuthin("build", "--debug", "--dry-run"); strings.Contains(debug, " -O2") || strings.Contains(debug, "NDEBUG") {
		t.Errorf("a debug build is optimised:\n%s", debug)
	}
	for value, cause := range map[string]string{"CFLAGS=-DA='b": "CFLAGS cannot be split", "CUDAFLAGS=-arch=sm_75": "CUDAFLAGS: \"-arch=sm_75\""} {
		p.env = []string{value}
		p.refuses(cause, "build")
	}
}

func TestPackagesFromPkgConfig(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "pkg-config")
	p := flagsProject(t, "pkg_config = 'text>=1.2'")
	p.write("a dep/text.h", "#ifdef __cplusplus\nextern \"C\"\n#endif\nconst char *text(int);\n#define TEXT text(SKIP)\n")
	p.write("a dep/text.c", `const char *text(int skip) { return "12" + skip; }`)
	p.run(testkit.Tool(t, "gcc"), "-shared", "-fPIC", "a dep/text.c", "-o", "a dep/libtext.so")
	folder := strings.ReplaceAll(p.path("a dep"), " ", `\ `)
	p.write("pc/text.pc", "Name: text\nDescription: t\nVersion: 1.2\nCflags: -I"+folder+" -DSKIP=0 -pthread\n"+
		"Libs: -L"+folder+" -Wl,-rpath,"+folder+" -ltext\n")
	p.env = []string{"PKG_CONFIG_PATH=" + p.path("pc"), "CUDA_VISIBLE_DEVICES="}
	p.equal("the test", p.test(0).Tests[0].Output, "12|12|12")
	runPath, _ := p.elf("dist/fat/liba.so").DynString(elf.DT_RUNPATH)
	p.equal("the run path", runPath, []string(nil))

	p.edit("pc/text.pc", "Version: 1.2", "Version: 1.1")
	p.refuses("cuthin.toml:6: pkg-config cannot supply text >= 1.2", "build")
}
