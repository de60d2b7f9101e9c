package e2e

import (
	"debug/elf"
	"encoding/json"
	"os"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

type testReport struct {
	OK      bool
	Variant string
	Tests   []struct{ Name, Path, Status, Reason, Output string }
}

// test runs cuthin test, which must end with the exit code.
func (p *buildProject) test(code int, args ...string) (report testReport) {
	p.Helper()
	r := p.try(append([]string{"test", "--json"}, args...)...)
	if r.Code != code || json.Unmarshal([]byte(r.Stdout), &report) != nil || len(report.Tests) == 0 {
		p.Fatalf("cuthin test %q: exit %d, want %d\n%s%s", args, r.Code, code, r.Stdout, r.Stderr)
	}
	return report
}

// pretendGPU puts an nvidia-smi on PATH that lists one GPU.
func (p *buildProject) pretendGPU(capability string) {
	p.write("smi/nvidia-smi", "#!/bin/sh\necho '0, GPU-1, 580.0, "+capability+", Card'\n")
	if err := os.Chmod(p.path("smi/nvidia-smi"), 0o755); err != nil {
		p.Fatal(err)
	}
	p.env = append(p.env, "PATH="+p.path("smi")+":"+os.Getenv("PATH"), "CUDA_VISIBLE_DEVICES=0")
}

func TestAWholeProject(t *testing.T) {
	t.Parallel()
	p := copyBuildProject(t, "programs", "my project", testkit.CUDA(t, "12.9"))
	p.env = []string{"CUDA_VISIBLE_DEVICES="}
	report := p.test(0)
	p.equal("with no GPU", []string{report.Variant, report.Tests[0].Status, report.Tests[0].Output}, []string{"fat", "skipped", "there is no GPU\n"})

	p.cuthin("release")
	p.equal("the fat test", p.cubins("dist/fat/squares_test"), []string{"sm_80", "sm_90"})
	p.equal("the thin test", p.cubins("dist/sm_90/squares_test"), []string{"sm_90"})
	p.run(testkit.Tool(t, "sh"), "-c", "cd dist && sha256sum -c SHA256SUMS | grep 'sm_80/squares: OK'")
	p.equal("the program in dist", p.run(p.path("dist/sm_80/squares")), "1.2.0 8\n")

	p.equal("the installed files", p.install("--prefix", "first", "--arch", "sm_90").Files, []string{
		"bin/squares", "include/squares/config.h", "include/squares/squares.h",
		"lib/cmake/Squares/SquaresConfig.cmake", "lib/cmake/Squares/SquaresConfigVersion.cmake",
		"lib/cmake/squares/squaresConfig.cmake", "lib/cmake/squares/squaresConfigVersion.cmake",
		"lib/libsquares.so", "lib/libsquares.so.1", "lib/pkgconfig/squares.pc",
	})
	p.run(testkit.Tool(t, "sh"), "-c", "mv first moved && rm -r build dist")
	p.equal("the installed program", p.run(p.path("moved/bin/squares")), "1.2.0 8\n")
	runPath, _ := p.elf("moved/bin/squares").DynString(elf.DT_RUNPATH)
	p.equal("its run path", runPath, []string{"$ORIGIN:$ORIGIN/../lib"})

	p.write("app/CMakeLists.txt", `cmake_minimum_required(VERSION 3.19)
project(consumer C)
find_package(Squares 1.1 REQUIRED)
find_package(squares REQUIRED)
add_executable(main main.c)
target_link_libraries(main Squares::core)`)
	p.run(testkit.Tool(t, "cmake"), "-S", "app", "-B", "consumer", "-DCMAKE_PREFIX_PATH="+p.path("moved"))
	p.run(testkit.Tool(t, "cmake"), "--build", "consumer")
	p.equal("a consumer", p.run(p.path("consumer/main")), "1.2.0 8\n")
}

func TestTestProgramsPassFailAndSkip(t *testing.T) {
	t.Parallel()
	program := func(name, define string) string {
		return "[[program]]\nname = '" + name + "'\nsources = 'main.c'\nlibs = 'outer'\ntest = true\ndefines = 'END=" + define + "'\n"
	}
	p := newBuildProject(t, map[string]string{
		"cuthin.toml": "arch = [80, 90]\n" +
			"[[library]]\nname = 'inner'\nsources = 'inner.cu'\nexports = 'where'\nsoname = 'libinner.so.2'\ncudart = 'shared'\n" +
			"[[library]]\nname = 'outer'\nsources = 'outer.c'\nexports = 'outer'\nlibs = 'inner'\n" +
			program("passes", "0") + program("fails", "3") + program("skips", "77") + program("crashes", "raise(SIGKILL)"),
		"inner.cu": "#include <dlfcn.h>\n__global__ void kernel() {}\n" +
			`extern "C" const char *where() { Dl_info i; dladdr((void *)where, &i); return i.dli_fname; }`,
		"outer.c": "const char *where(void); const char *outer(void) { return where(); }",
		"main.c":  "#include <signal.h>\n#include <stdio.h>\nconst char *outer(void);\nint main(void) { puts(outer()); return END; }",
	})
	p.pretendGPU("8.6")
	report := p.test(1)
	var ends []string
	for _, run := range report.Tests {
		ends = append(ends, run.Path+" "+run.Status+" "+run.Reason)
	}
	p.equal("how the tests ended", ends, []string{
		"dist/sm_80/passes passed ", "dist/sm_80/fails failed exit status 3", "dist/sm_80/skips skipped ", "dist/sm_80/crashes failed signal: killed",
	})

	p.env = append(p.env, "LD_LIBRARY_PATH="+p.path("dist/fat"))
	report = p.test(0, "passes")
	p.equal("the library under test", report.Tests[0].Output, p.path("dist/sm_80/libinner.so.2")+"\n")
	p.refuses("the tests are passes, fails, skips, crashes", "test", "pases")
	p.pretendGPU("7.5")
	p.refuses("add sm_75 to arch", "test")

	p.edit("cuthin.toml", program("fails", "3"), "")
	p.cuthin("release")
	if left := strings.Join(p.distFiles(), " "); strings.Contains(left, "fails") {
		t.Errorf("a program that is gone is still released: %s", left)
	}
}
