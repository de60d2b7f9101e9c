package e2e

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// thinTo80 thins a file in dir for sm_80, requires it to shrink, and returns the result.
func thinTo80(t *testing.T, dir, path string) string {
	t.Helper()
	out := filepath.Join(dir, "thin", filepath.Base(path))
	mustCuthin(t, dir, "thin", path, "--arch", "80", "-o", out)
	if before, after := fileSize(t, path), fileSize(t, out); after > before*3/4 {
		t.Errorf("%s went from %d to %d bytes", path, before, after)
	}
	return out
}

func TestThinELFObjects(t *testing.T) {
	t.Parallel()
	for name, l := range map[string]elfLayout{"x86-64": {flags: "-pie -fPIE"}, "arm64": {flags: "-pie -fPIE", arm64: true}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			fat := l.link(t)
			dir, want := fat.dir, onlySM80(t, fat.run(t, fat.path))
			suffix := map[bool]string{false: ".o", true: "-arm64.o"}[l.arm64]
			scale, shift := fixtureBin(t, "scale"+suffix), fixtureBin(t, "shift"+suffix)
			check := func(what, want string, objects ...string) {
				if p := l.link(t, objects...); p.run(t, p.path) != want {
					t.Errorf("%s: the program reports\n%s\nwant\n%s", what, p.run(t, p.path), want)
				}
			}
			check("objects", want, thinTo80(t, dir, scale), thinTo80(t, dir, shift))

			// ld -r leaves several fatbins in one section.
			testkit.Run(t, dir, fat.prefix+"ld", "-r", scale, shift, "-o", "both.o")
			check("ld -r", want, thinTo80(t, dir, filepath.Join(dir, "both.o")))

			testkit.Run(t, dir, fat.prefix+"gcc", append(directFlags(t), "-c", "-fPIE", "-O1", "-DWRAPPED", "-o", "direct.o")...)
			testkit.Run(t, dir, fat.prefix+"ld", "-r", scale, "direct.o", shift, "-o", "pinned.o")
			pinned := l.link(t, filepath.Join(dir, "pinned.o"))
			check("ld -r with a direct reference", onlySM80(t, pinned.run(t, pinned.path)), thinTo80(t, dir, filepath.Join(dir, "pinned.o")))

			// The linker takes the members through the archive's index.
			testkit.Run(t, dir, fat.prefix+"ar", "rcs", "libboth.a", scale, shift)
			check("archive", want, "-Wl,-u,scale,-u,shift,-u,__device_stub__scale,-u,__device_stub__shift", thinTo80(t, dir, filepath.Join(dir, "libboth.a")))
		})
	}
}

func TestThinExplainsDataInObjects(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.Run(t, dir, testkit.Tool(t, "gcc"), append(directFlags(t), "-c", `-DSECTION=".rodata"`, "-o", "data.o")...)
	if said := mustCuthin(t, dir, "thin", "data.o", "--arch", "80", "-o", "out.o"); !strings.Contains(said, "thin the linked file with --deep") {
		t.Error(said)
	}
	if r := testkit.Try(t, dir, nil, testkit.Cuthin(t), "thin", "data.o", "--arch", "50", "--dry-run"); !strings.Contains(r.Stderr, "nothing here runs on sm_50 (has sm_61") {
		t.Error(r.Stderr)
	}
}

func TestThinCOFFObjects(t *testing.T) {
	t.Parallel()
	dir, wine := t.TempDir(), testkit.StartWine(t)
	const flags = "/dll /noentry"
	scale, shift := fixtureBin(t, "scale.obj"), fixtureBin(t, "shift.obj")
	want := onlySM80(t, runPE(t, wine, linkPE(t, dir, "fat.dll", flags)))

	testkit.Run(t, dir, testkit.Tool(t, "llvm-lib-19", "llvm-lib"), "/out:static.lib", scale, shift)
	testkit.Run(t, dir, testkit.Tool(t, "x86_64-w64-mingw32-objcopy"), "-O", "pe-bigobj-x86-64", shift, "big.obj")
	for name, objects := range map[string][]string{
		"objects.dll": {thinTo80(t, dir, scale), thinTo80(t, dir, filepath.Join(dir, "big.obj"))},
		"archive.dll": {"/include:__device_stub__scale", "/include:__device_stub__shift", thinTo80(t, dir, filepath.Join(dir, "static.lib"))},
	} {
		if got := runPE(t, wine, linkPE(t, dir, name, flags, objects...)); got != want {
			t.Errorf("%s reports\n%s\nwant\n%s", name, got, want)
		}
	}

	testkit.Run(t, dir, mingw, append(directFlags(t), "-c", "-O1", "-DWRAPPED", "-o", "direct.obj")...)
	testkit.Run(t, dir, "x86_64-w64-mingw32-ld", "-r", scale, shift, "direct.obj", "-o", "all.obj")
	testkit.Run(t, dir, "x86_64-w64-mingw32-objcopy", "-R", ".llvm_addrsig", "all.obj") // GNU ld would put it in the DLL
	all := filepath.Join(dir, "all.obj")
	want = onlySM80(t, runPE(t, wine, linkPE(t, dir, "all.dll", "-shared", all)))
	mustCuthin(t, dir, "thin", all, "--arch", "80", "--in-place")
	if got := runPE(t, wine, linkPE(t, dir, "all.dll", "-shared", all)); got != want {
		t.Errorf("after ld -r the DLL reports\n%s\nwant\n%s", got, want)
	}
}

func TestThinnedObjectsStillDeviceLink(t *testing.T) {
	t.Parallel()
	dir, nvcc := t.TempDir(), testkit.CUDATool(t, "nvcc")
	testkit.WriteFile(t, filepath.Join(dir, "a.cu"), "__device__ int twice(int);\n__global__ void k(int *x) { *x = twice(*x); }\n")
	testkit.WriteFile(t, filepath.Join(dir, "b.cu"), "__device__ int twice(int x) { return 2 * x; }\n")
	testkit.Run(t, dir, nvcc, "-dc", "a.cu", "b.cu", "-gencode=arch=compute_80,code=sm_80", "-gencode=arch=compute_90,code=sm_90")
	testkit.Run(t, dir, "ar", "rcs", "libb.a", "b.o")
	mustCuthin(t, dir, "thin", "a.o", "--arch", "86", "-o", "thin/")
	mustCuthin(t, dir, "thin", "libb.a", "--arch", "86", "-o", "thin/")
	if got := listedEntries(t, filepath.Join(dir, "thin", "libb.a")); !slices.Equal(got, []string{"sm_80.cubin"}) {
		t.Errorf("cuobjdump lists %v", got)
	}

	var code []string
	for _, from := range []string{dir, filepath.Join(dir, "thin")} {
		testkit.Run(t, from, nvcc, "-dlink", "-cubin", "-arch=sm_86", "-Xnvlink", "-Werror", "a.o", "libb.a", "-o", "linked.cubin")
		code = append(code, string(testkit.ReadFile(t, filepath.Join(from, "linked.cubin"))))
	}
	if code[0] != code[1] || !strings.Contains(code[0], "twice") {
		t.Error("the device link of the thinned files gives other code")
	}
}
