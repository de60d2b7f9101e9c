//go:build large

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// This takes about 10 GB of disk. Compiling so much would take an hour, so one
// object from nvcc, with no global symbol, is linked many times over.
func TestBuildOver2GB(t *testing.T) {
	const copies, tableBytes = 132, 16 << 20
	p := newBuildProject(t, buildTiny("", "objects = 'in/copy*.o'"))
	// Outside the kernel, the table would also take as much of the host's .bss.
	p.write("in/table.cu", fmt.Sprintf("static __global__ void read(long *p) { static long table[%d] = {1}; *p = table[*p]++; }\n"+
		"__attribute__((used)) static void launch() { read<<<1, 1>>>(nullptr); }\n", tableBytes/8))
	p.nvcc("-gencode=arch=compute_80,code=sm_80", "-Xcompiler=-fPIC", "-Xfatbin=-compress=false", "-c", "in/table.cu", "-o", "in/table.o")
	for i := range copies {
		if err := os.Link(p.path("in/table.o"), p.path(fmt.Sprintf("in/copy%d.o", i))); err != nil {
			t.Fatal(err)
		}
	}
	t.Log(p.cuthin("release"))
	if info, err := os.Stat(p.path("dist/fat/libtiny.so")); err != nil || info.Size() < 1<<31 {
		t.Fatalf("the library is not over 2 GiB: %v, %v", info, err)
	}
	p.equal("the fat library", p.call("dist/fat/libtiny.so", "tiny_run"), "5\n")
	p.equal("the variant", p.call("dist/sm_80/libtiny.so", "tiny_run"), "5\n")

	// Without the linker script the same command fails.
	p.write("build/linux/tiny/link.rsp", "")
	for line := range strings.Lines(p.cuthin("build", "--dry-run")) {
		if words := strings.Fields(line); strings.Contains(line, " -shared ") {
			r := testkit.Try(t, p.dir, nil, words[0], words[1:]...)
			p.equal("a plain link overflows", r.Code != 0 && strings.Contains(r.Stderr, "relocation truncated"), true)
		}
	}

	testkit.Tool(t, "ld.lld", "ld.lld-19")
	p.write("cuthin.toml", "linker = 'lld'\n"+p.read("cuthin.toml"))
	p.cuthin("release")
	p.equal("with lld", p.call("dist/sm_80/libtiny.so", "tiny_run"), "5\n")
}
