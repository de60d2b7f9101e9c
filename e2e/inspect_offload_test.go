package e2e

import (
	"bytes"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestClangOffloadPackagesAreRead(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "a.cu"), `extern "C" __global__ void twice(float *p) { *p *= 2; }`)
	testkit.WriteFile(t, filepath.Join(dir, "b.cu"), `extern "C" __global__ void thrice(float *p) { *p *= 3; }`)
	testkit.WriteFile(t, filepath.Join(dir, "amd.hsaco"), "code for AMD")
	runLines(t, dir, strings.NewReplacer(
		"CLANG", "clang-19 -x cuda -nocudainc -nocudalib -Wno-unknown-cuda-version -fgpu-rdc --offload-new-driver -O2 -c"+
			" --ptxas-path="+cudaTool(t, "12.9", "ptxas")+" -include "+testkit.Path(t, "testdata", "fixtures", "clang_cuda.h"),
		"PACK", "clang-offload-packager-19 --image=file=amd.hsaco,triple=amdgcn-amd-amdhsa,arch=gfx90a",
		"PTX", emptyPTX(t, "sm_80"),
		"FATBIN", fixturePath(t, "scale.fatbin"),
	).Replace(`
		CLANG a.cu --offload-arch=sm_80 --offload-arch=sm_90
		CLANG b.cu --offload-arch=sm_80
		CLANG b.cu --offload-arch=sm_80 -foffload-lto -o lto.o
		CLANG b.cu --offload-arch=sm_80 --target=x86_64-pc-windows-msvc -o b.obj
		ar rc both.a a.o b.o
		ld -r a.o b.o -o both.o
		PACK --image=file=PTX,triple=nvptx64-nvidia-cuda,arch=sm_80 -o ptx.bin
		PACK --image=file=FATBIN,triple=nvptx64-nvidia-cuda,arch=sm_80 -o fatbin.bin`))
	newer := bytes.ReplaceAll(testkit.ReadFile(t, filepath.Join(dir, "a.o")), []byte("\x10\xff\x10\xad\x01"), []byte("\x10\xff\x10\xad\x09"))
	testkit.WriteFile(t, filepath.Join(dir, "newer.o"), newer)

	for _, c := range []struct{ file, gpu, verdict, reason string }{
		{"a.o", "90", "native", "sm_90 fits"},
		{"a.o", "75", "nothing", "sm_80"},
		{"b.obj", "86", "native", "sm_80 fits"},
		{"both.a", "90", "partial", "1 of 2"},
		{"both.o", "90", "partial", "1 of 2"},
		{"lto.o", "80", "unjudged", "LTO"},
		{"newer.o", "80", "unjudged", "cannot judge"},
		{"ptx.bin", "90", "jit", "compute_80"},
		{"fatbin.bin", "86", "native", "fits"},
	} {
		wantVerdict(t, filepath.Join(dir, c.file), c.gpu, c.verdict, c.reason)
	}
	wantText(t, mustCuthin(t, dir, "inspect", "a.o"), "sm_80", "sm_90", "offload packages")
	wantText(t, mustCuthin(t, dir, "inspect", "ptx.bin"), "gfx90a")
	wantText(t, mustCuthin(t, dir, "blame", "both.a"), "twice", "thrice")
	said := mustCuthin(t, dir, "thin", "both.a", "--arch", "80", "-o", "out.a")
	if !strings.Contains(said, "offload packages") || strings.Contains(said, "no device code") {
		t.Error(said)
	}
}
