package e2e

import (
	"bytes"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/testkit"
)

// neverNoCode runs a command, which must not say that there is no device code, and returns what it printed.
func neverNoCode(t *testing.T, dir string, code int, args ...string) string {
	t.Helper()
	r := testkit.Try(t, dir, nil, testkit.Cuthin(t), args...)
	said := r.Stdout + r.Stderr
	if r.Code != code || strings.Contains(strings.ToLower(said), "no device code") {
		t.Errorf("cuthin %q: exit %d\n%s", args, r.Code, said)
	}
	return said
}

func TestCubinsEmbeddedAsArrays(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Run(t, dir, testkit.CUDATool(t, "cuobjdump"), "-xelf", "sm_80", fixturePath(t, "scale.fatbin"))
	cubins, _ := filepath.Glob(filepath.Join(dir, "*.cubin"))
	testkit.WriteFile(t, filepath.Join(dir, "arrays.s"), fmt.Sprintf(`.section .rodata
		.fill 262139, 1, 7; .incbin %[1]q
		.data; .incbin %[1]q; .ascii "\177ELF\2\1\1 is no cubin"
		.section .note.GNU-stack,""
		`, cubins[0]))
	gcc := testkit.Tool(t, "gcc")
	testkit.Run(t, dir, gcc, "-c", "arrays.s")
	testkit.Run(t, dir, gcc, "-shared", "arrays.o", "-o", "arrays.so")
	testkit.Run(t, dir, gcc, "-shared", "arrays.o", fixturePath(t, "scale.o"), "-o", "both.so")

	for _, name := range []string{"arrays.o", "arrays.so"} {
		sizes, _ := runJSON[inspect.SizeReport](t, "inspect", filepath.Join(dir, name))
		code := sizes.Total.Code
		if sizes.Total.EmbeddedCubins != 2 || len(code) != 1 || code[0].Name != "sm_80" || code[0].Size != 2*fileSize(t, cubins[0]) {
			t.Errorf("%s: %+v", name, sizes.Total)
		}
		wantText(t, neverNoCode(t, dir, 0, "thin", name, "--arch", "90", "-o", "thinned"), "2 cubins", "unchanged")
	}
	wantText(t, neverNoCode(t, dir, 0, "inspect", "."), "elf, 2 embedded cubins", "elf, 1 fatbin, 2 embedded cubins", "leaves in place")
	wantText(t, neverNoCode(t, dir, 0, "check", "arrays.so", "--arch", "86", "--driver", "580"), "native", "plain arrays")
	wantText(t, neverNoCode(t, dir, 1, "check", "arrays.so", "--arch", "90"), "nothing runs")
	wantText(t, neverNoCode(t, dir, 0, "check", "both.so", "--arch", "90"), "partial")

	mustCuthin(t, dir, "thin", "both.so", "--arch", "90", "--deep", "--in-place")
	if n := bytes.Count(testkit.ReadFile(t, filepath.Join(dir, "both.so")), testkit.ReadFile(t, cubins[0])); n != 2 {
		t.Errorf("thinning left %d of the 2 arrays", n)
	}
}

func TestHIPCodeIsListedAndLeft(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "clang-offload-bundler-19")
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "k.hip"), `struct dim3 { unsigned x, y, z; };
		extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
		static __attribute__((global, used)) void k(int *p) { *p = 1; }`)
	compile := func(output, flags string) {
		args := strings.Fields("-x hip k.hip -c -fPIC -nogpulib -nogpuinc --offload-arch=gfx1030 --offload-arch=gfx90a:xnack+ " + flags)
		testkit.Run(t, dir, testkit.Tool(t, "clang-19"), append(args, "-o", output)...)
	}
	compile("plain.o", "")
	compile("packed.o", "--offload-compress")
	compile("rdc.o", "-fgpu-rdc")
	compile("bundle.co", "--offload-device-only")
	testkit.Run(t, dir, testkit.Tool(t, "gcc"), "-shared", "packed.o", "plain.o", "-Wl,-z,muldefs", "-o", "hip.so")
	testkit.Run(t, dir, "clang-offload-bundler-19", "--unbundle", "--type=o", "--input=bundle.co", "--targets=hipv4-amdgcn-amd-amdhsa--gfx1030", "--output=bare.hsaco")

	object := inspect.HIPCode{Target: "gfx1030", Objects: 1, Size: fileSize(t, filepath.Join(dir, "bare.hsaco"))}
	for name, want := range map[string]string{
		"plain.o": "gfx90a:xnack+ 1 gfx1030 1", "packed.o": "gfx90a:xnack+ 1 gfx1030 1", "rdc.o": "gfx90a:xnack+ 1 gfx1030 1",
		"bundle.co": "gfx90a:xnack+ 1 gfx1030 1", "hip.so": "gfx90a:xnack+ 2 gfx1030 2", "bare.hsaco": "gfx1030 1",
	} {
		sizes, _ := runJSON[inspect.SizeReport](t, "inspect", filepath.Join(dir, name))
		var got []string
		for _, code := range sizes.Total.HIP {
			got = append(got, fmt.Sprint(code.Target, " ", code.Objects))
		}
		isPlain := name == "bundle.co" || name == "bare.hsaco"
		if strings.Join(got, " ") != want || sizes.Total.HostSize < 0 || isPlain && !slices.Contains(sizes.Total.HIP, object) {
			t.Errorf("%s: %+v", name, sizes.Total)
		}
		wantText(t, neverNoCode(t, dir, 0, "thin", name, "--arch", "90", "--dry-run"), "HIP code", "not thinned", "unchanged")
	}
	wantText(t, neverNoCode(t, dir, 0, "thin", ".", "--arch", "90", "--dry-run", "-v"), "hip.so: it holds HIP code")
	wantText(t, neverNoCode(t, dir, 0, "inspect", ".", "--html", "page.html"), "gfx1030", "not thinned")
	wantText(t, string(testkit.ReadFile(t, filepath.Join(dir, "page.html"))), "gfx1030", "not thinned")
	wantText(t, neverNoCode(t, dir, 1, "check", "hip.so", "--arch", "90"), "gfx1030", "not thinned", "only device code is for AMD")
}

func TestReportsNameUnopenedPackages(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "root", "DEBIAN", "control"), "Package: a\nVersion: 1\nArchitecture: all\nMaintainer: a\nDescription: a\n")
	testkit.WriteFile(t, filepath.Join(dir, "in", "inner.whl"), "PK\x03\x04")
	testkit.Run(t, dir, testkit.Tool(t, "dpkg-deb"), "--build", "root", "in/package")

	wantText(t, neverNoCode(t, dir, 0, "inspect", "in/package", "--html", "page.html"), "dpkg-deb -x")
	page := string(testkit.ReadFile(t, filepath.Join(dir, "page.html")))
	if !strings.Contains(page, "dpkg-deb -x") || strings.Contains(page, "No device code") {
		t.Error(page)
	}
	wantText(t, neverNoCode(t, dir, 1, "check", "in/package", "--arch", "90"), "dpkg-deb -x")
	wantText(t, neverNoCode(t, dir, 0, "inspect", "in"), "dpkg-deb -x", "inner.whl: not read")
	wantText(t, neverNoCode(t, dir, 0, "inspect", "in/package", fixturePath(t, "scale.o")), "dpkg-deb -x", "sm_80")
	wantText(t, neverNoCode(t, dir, 0, "check", "in", fixturePath(t, "scale.o"), "--arch", "90"), "dpkg-deb -x", "inner.whl: not read")
}
