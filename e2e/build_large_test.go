//go:build large

package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// This takes minutes, and about 15 GB of disk.
func TestBuildOver2GB(t *testing.T) {
	const sources, tableBytes = 9, 128 << 20 // a device-linked library holds its code twice
	files := buildTiny("", "nvcc_flags = '-Xfatbin=-compress=false'\ndevice_link_flags = '-Xfatbin=-compress=false'")
	for i := range sources {
		files[fmt.Sprintf("table%d.cu", i)] = fmt.Sprintf(
			"__device__ long table%[1]d[%[2]d] = {1};\n__global__ void read%[1]d(long *p) { *p = table%[1]d[*p]; }\n", i, tableBytes/8)
	}
	p := newBuildProject(t, files)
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
