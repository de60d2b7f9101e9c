package e2e

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/internal/testkit"
)

// wheelDemo returns a wheel with a library, one that is too large to be held in
// memory and was vendored as auditwheel does it, a fatbin that has nothing for
// sm_90, and a script.
func wheelDemo(t testing.TB) string {
	noise := make([]byte, 3<<20)
	rand.NewChaCha8([32]byte{}).Read(noise[:1<<20])
	library, dir := wheelFixture(t, "libsample.so"), t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "noise"), noise)
	big := testkit.WriteFile(t, filepath.Join(dir, "big.so"), library)
	testkit.Run(t, dir, testkit.Tool(t, "objcopy"), "--add-section", ".noise=noise", big)
	testkit.Run(t, dir, testkit.Tool(t, "patchelf"), "--set-soname", "libbig-1a2b.so.1", big)
	return wheelPack(t, "demo-1.0", "linux_x86_64", map[string][]byte{
		"demo/__init__.py":           []byte("ANSWER = 42\n"),
		"demo/libsample.so":          library,
		"demo/ampere.bin":            wheelFixture(t, "family.fatbin"),
		"demo/weights.bin":           noise,
		"demo.libs/libbig-1a2b.so.1": testkit.ReadFile(t, big),
		"demo-1.0.data/scripts/demo": []byte("#!python\nimport demo\nprint(demo.ANSWER)\n"),
	})
}

func TestWheelThinsEveryBinary(t *testing.T) {
	t.Parallel()
	input := wheelDemo(t)
	fat := wheelUnpack(t, input)
	result := wheelThin(t, nil, input, "--arch", "RTX 4090,H100")
	wheelWant(t, "the notices", result.notices, "demo/ampere.bin: emptied for sm_90: it has code only for sm_80, sm_86, sm_100f")

	for i, want := range []struct{ file, gpu, library, fatbin string }{
		{"demo-1.0+sm89-py3-none-linux_x86_64.whl", "sm_89", "sm_86", "sm_86"},
		{"demo-1.0+sm90-py3-none-linux_x86_64.whl", "sm_90", "sm_90", ""},
	} {
		w := result.Wheels[i]
		data := testkit.ReadFile(t, w.Output)
		if filepath.Base(w.Output) != want.file || w.GPU != want.gpu || w.Size != int64(len(data)) || w.SHA256 != fmt.Sprintf("%x", sha256.Sum256(data)) {
			t.Errorf("the report is not true of %s: %+v", want.file, w)
		}
		tree := wheelUnpack(t, w.Output)
		cubins := map[string]string{"demo/libsample.so": want.library, "demo.libs/libbig-1a2b.so.1": want.library, "demo/ampere.bin": want.fatbin}
		for _, member := range w.Thinned {
			if got := wheelCubins(t, filepath.Join(tree, member)); got != cubins[member] {
				t.Errorf("%s: %s has %q, want %q", want.gpu, member, got, cubins[member])
			}
		}
		if len(w.Thinned) != len(cubins) {
			t.Errorf("%s: thinned %q", want.gpu, w.Thinned)
		}

		library := filepath.Join(tree, "demo.libs/libbig-1a2b.so.1")
		testkit.Run(t, "", testkit.Cuthin(t), "verify", filepath.Join(fat, "demo.libs/libbig-1a2b.so.1"), library, "--arch", want.gpu)
		cudart := filepath.Join(testkit.CUDA(t, "12.9"), "lib", "libcudart.so.12")
		testkit.Run(t, "", testkit.PyTool(t, "python"), "-c", "import ctypes, sys; [ctypes.CDLL(p) for p in sys.argv[1:]][-1].sample_run", cudart, library)
		if info, err := os.Stat(library); err != nil || info.Mode().Perm() != 0o755 {
			t.Errorf("the library's mode: %v, %v", info, err)
		}
		if wheelMember(t, w.Output, "demo/weights.bin") != wheelMember(t, input, "demo/weights.bin") {
			t.Error("a data file changed")
		}
	}
}

func TestWheelsInstall(t *testing.T) {
	t.Parallel()
	input := wheelDemo(t)
	for style, want := range map[string]string{"local": "demo 1.0+sm90", "name": "demo 1.0\ndemo-gpu 1.0.90"} {
		t.Run(style, func(t *testing.T) {
			t.Parallel()
			result := wheelThin(t, nil, input, "--arch", "90", "--style", style, "--index", t.TempDir())
			wheelUnpack(t, result.Wheels[0].Output)
			wheelInstallEveryWay(t, result, nil, func(e wheelEnv) {
				if got := e.run("from importlib.metadata import distributions\nfor d in sorted(distributions(), key=lambda d: d.name): print(d.name, d.version)"); got != want {
					e.Errorf("installed %q, want %q", got, want)
				}
				if r := testkit.Try(e, "", []string{"PYTHONDONTWRITEBYTECODE=1"}, filepath.Join(e.dir, "bin", "demo")); r.Stdout != "42\n" {
					e.Errorf("the script: %+v", r)
				}
			})
		})
	}
}

func TestVariantWheels(t *testing.T) {
	t.Parallel()
	input, index := wheelDemo(t), t.TempDir()
	// cubins returns what the wheel for sm_80 keeps.
	cubins := func(result wheelResult) string {
		library := wheelMember(t, result.Wheels[0].Output, "demo/libsample.so")
		return wheelCubins(t, testkit.WriteFile(t, filepath.Join(t.TempDir(), "lib.so"), library))
	}

	result := wheelThin(t, nil, input, "--arch", "80,90", "--style", "variant", "--index", index)
	wheelWant(t, "the notices", result.notices, "PEP 825 is a draft")
	if got := cubins(result); got != "sm_80 sm_86" {
		t.Errorf("an 8.6 GPU will install the 80_real wheel, which has %s", got)
	}
	if got := cubins(wheelThin(t, nil, input, "--arch", "80,86", "--style", "variant")); got != "sm_80" {
		t.Errorf("an 8.6 GPU has a wheel of its own, yet the 80_real wheel has %s", got)
	}

	sm80 := result.Wheels[0].Output
	if got := filepath.Base(sm80); got != "demo-1.0-py3-none-linux_x86_64-sm80.whl" {
		t.Errorf("the file is named %s", got)
	}
	own := wheelMember(t, sm80, "demo-1.0.dist-info/variant.json")
	wheelValidate(t, testkit.WriteFile(t, filepath.Join(t.TempDir(), "variant.json"), own))
	wheelWant(t, "variant.json", strings.Join(strings.Fields(own), ""), `"variants":{"sm80":{"nvidia":{"sm_arch":["80_real"]}}}`)
	for _, list := range []string{result.VariantLists[0], filepath.Join(index, "variants", "demo", "demo-1.0-variants.json")} {
		wheelValidate(t, list)
		wheelWant(t, list, string(testkit.ReadFile(t, list)), `"80_real"`, `"90_real"`)
	}
	wheelUnpack(t, sm80)
}

func TestWheelForWindows(t *testing.T) {
	t.Parallel()
	dll := wheelFixture(t, "sample.dll")
	input := wheelPack(t, "demo-1.0+cu130", "win_amd64", map[string][]byte{
		"demo/_ext.pyd": dll, "demo/sample.lib": wheelFixture(t, "sample.lib"), "demo/bikes.txt": []byte("MZ made motorcycles"),
	})
	w := wheelThin(t, nil, input, "--arch", "86").Wheels[0]
	if filepath.Base(w.Output) != "demo-1.0+cu130.sm86-py3-none-win_amd64.whl" || !slices.Equal(w.Thinned, []string{"demo/_ext.pyd"}) {
		t.Errorf("got %+v", w)
	}
	thinned := filepath.Join(wheelUnpack(t, w.Output), "demo", "_ext.pyd")
	testkit.Run(t, "", testkit.Cuthin(t), "verify", testkit.Path(t, "testdata", "bin", "sample.dll"), thinned, "--arch", "86")
	if size := len(testkit.ReadFile(t, thinned)); size > len(dll)/4 {
		t.Errorf("the DLL went from %d bytes to %d", len(dll), size)
	}
}

func TestWheelTakesTheThinningFlags(t *testing.T) {
	t.Parallel()
	input := wheelPack(t, "demo-1.0", "linux_x86_64", map[string][]byte{"demo/k.fatbin": wheelFixture(t, "shift.fatbin")})
	env := []string{"CUDA_HOME=" + testkit.CUDA(t, "13.1"), "XDG_CACHE_HOME=" + t.TempDir()}
	for _, flags := range [][]string{
		{"--arch", "80", "--keep-ptx"}, {"--arch", "80", "--compress", "zstd"}, {"--arch", "110", "--precompile"},
	} {
		got := wheelMember(t, wheelThin(t, env, input, flags...).Wheels[0].Output, "demo/k.fatbin")
		plain := wheelMember(t, wheelThin(t, env, input, flags[:2]...).Wheels[0].Output, "demo/k.fatbin")
		out := filepath.Join(t.TempDir(), "k.fatbin")
		r := testkit.Try(t, "", env, testkit.Cuthin(t), append([]string{"thin", testkit.Path(t, "testdata", "bin", "shift.fatbin"), "-o", out}, flags...)...)
		if r.Code != 0 || got == plain || got != string(testkit.ReadFile(t, out)) {
			t.Errorf("%q should change the member as it changes what cuthin thin writes\n%s", flags, r.Stderr)
		}
	}
}

func TestWheelsAreReproducible(t *testing.T) {
	t.Parallel()
	input := wheelDemo(t)
	sum := func(input, arch string, env ...string) string {
		return wheelThin(t, append([]string{"SOURCE_DATE_EPOCH="}, env...), input, "--arch", arch).Wheels[0].SHA256
	}
	if sum(input, "80,90", "GOMAXPROCS=1") != sum(input, "80,90", "GOMAXPROCS=8", "TZ=Asia/Tokyo") {
		t.Error("the bytes depend on the cores or the zone")
	}
	unguarded := func(arch string) string {
		return wheelThin(t, nil, input, "--arch", arch, "--no-guard").Wheels[0].SHA256
	}
	if unguarded("80") != unguarded("80,86,90") {
		t.Error("more than the guard's advice depends on the other GPUs")
	}

	older := filepath.Join(t.TempDir(), filepath.Base(input))
	wheelRewrite(t, input, older, "info.date_time = (2001, 2, 3, 4, 5, 6)")
	const epoch = "SOURCE_DATE_EPOCH=1700000000"
	if sum(input, "80") == sum(older, "80") || sum(input, "80", epoch) != sum(older, "80", epoch) {
		t.Error("members should keep their dates, unless SOURCE_DATE_EPOCH is set")
	}
}

// wheelRewrite copies a wheel with Python. The code runs for each member, with info, data and out to change.
func wheelRewrite(t testing.TB, from, to, code string) {
	t.Helper()
	testkit.Run(t, "", testkit.PyTool(t, "python"), "-c", `
import sys, zipfile
with zipfile.ZipFile(sys.argv[1]) as wheel, zipfile.ZipFile(sys.argv[2], "w") as out:
    for info in wheel.infolist():
        data = wheel.read(info)
        exec(sys.argv[3])
        out.writestr(info, data)`, from, to, code)
}

func TestWheelNotices(t *testing.T) {
	t.Parallel()
	input := wheelPack(t, "demo-1.0", "linux_x86_64", map[string][]byte{
		"demo/__init__.pyc":         nil,
		"demo/tests/truncated.elf":  wheelFixture(t, "libsample.so")[:5000],
		"demo.libs/libcublas.so.12": wheelFixture(t, "libsample.so"),
	})
	signed := filepath.Join(t.TempDir(), filepath.Base(input))
	wheelRewrite(t, input, signed, `if info.filename.endswith("RECORD"): out.writestr(info.filename + ".jws", "{}")`)

	result := wheelThin(t, nil, signed, "--arch", "80,90", "--style", "name")
	for _, want := range []string{
		"importing demo will not check the GPU", "demo/tests/truncated.elf: copied as it is",
		"NVIDIA's licence", "demo-1.0.dist-info/RECORD.jws: dropped",
	} {
		if strings.Count(result.notices, want) != 1 {
			t.Errorf("want %q once in:\n%s", want, result.notices)
		}
	}
	if bytes.Contains(testkit.ReadFile(t, result.Wheels[0].Output), []byte("RECORD.jws")) {
		t.Error("the stale signature is still there")
	}
}

func TestWheelRefusals(t *testing.T) {
	t.Parallel()
	good := wheelDemo(t)
	edited := func(code string) string {
		path := filepath.Join(t.TempDir(), filepath.Base(good))
		wheelRewrite(t, good, path, `if info.filename == "demo/weights.bin": `+code)
		return path
	}
	holding := func(name string, data []byte) string {
		return wheelPack(t, "demo-1.0", "linux_x86_64", map[string][]byte{name: data})
	}
	for _, c := range []struct {
		input, args string
		code        int
		want        []string
	}{
		{edited(`out.writestr("../evil.py", "")`), "", 1, []string{"../evil.py: the path escapes"}},
		{edited(`out.writestr(info.filename, "")`), "", 1, []string{"demo/weights.bin: appears twice"}},
		{edited(`data = data[:-1] + b"!"`), "", 1, []string{"demo/weights.bin: its hash is", "but RECORD says"}},
		{holding("demo/cut.so", wheelFixture(t, "libsample.so")[:5000]), "", 1, []string{"demo/cut.so: ", "truncated or damaged"}},
		{holding("demo/__init__.py", nil), "", 1, []string{"no binary in it holds device code"}},
		{good, "--arch 61", 1, []string{"demo-1.0-py3-none-linux_x86_64.whl: nothing here runs on sm_61 (has sm_75, sm_80, sm_86, sm_90, sm_100f, sm_120, compute_120)"}},
		{good, "--max-size 2MiB", 1, []string{"demo-1.0+sm90-py3-none-linux_x86_64.whl would be 2.", "over the limit of 2.0 MiB", "demo/weights.bin 1.0 MiB"}},
		{good, "--style suffix", 2, []string{"choose local, name or variant"}},
		{filepath.Dir(good), "", 1, []string{"not a file"}},
	} {
		dir := t.TempDir()
		args := append([]string{"wheel", c.input, "--arch", "90", "-o", "out", "--index", "site"}, strings.Fields(c.args)...)
		r := testkit.Try(t, dir, []string{"TMPDIR=" + dir}, testkit.Cuthin(t), args...)
		wheelWant(t, "the error", r.Stderr, c.want...)
		if left, _ := os.ReadDir(dir); r.Code != c.code || r.Stdout != "" || len(left) > 0 {
			t.Errorf("%s: exit %d, output %q, files %v", c.want[0], r.Code, r.Stdout, left)
		}
	}
}

func TestWheelBudgetIsExact(t *testing.T) {
	t.Parallel()
	input := wheelDemo(t)
	size := wheelThin(t, nil, input, "--arch", "90").Wheels[0].Size
	wheelThin(t, nil, input, "--arch", "90", "--max-size", fmt.Sprint(size))
	r := testkit.Try(t, t.TempDir(), nil, testkit.Cuthin(t), "wheel", input, "--arch", "90", "-o", ".", "--max-size", fmt.Sprint(size-1))
	wheelWant(t, "the error", r.Stderr, "1 B over")
}

func TestThinningAWheelTwiceEqualsOnce(t *testing.T) {
	t.Parallel()
	once := wheelThin(t, nil, wheelDemo(t), "--arch", "86").Wheels[0]
	twice := wheelThin(t, nil, once.Output, "--arch", "86").Wheels[0]
	if diff := cmp.Diff([]string{once.Version, once.SHA256}, []string{twice.Version, twice.SHA256}); diff != "" || len(twice.Thinned) > 0 {
		t.Errorf("thinned %q (-once +twice):\n%s", twice.Thinned, diff)
	}
	r := testkit.Try(t, "", nil, testkit.Cuthin(t), "wheel", once.Output, "--arch", "86", "-o", filepath.Dir(once.Output))
	if r.Code != 2 || !strings.Contains(r.Stderr, "is the input") {
		t.Errorf("writing over the input: %+v", r)
	}
}
