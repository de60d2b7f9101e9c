package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// uvInstall has uv pick a variant wheel, and install it into a new folder, which it returns.
func uvInstall(t testing.TB, python string, env []string, args ...string) string {
	t.Helper()
	site := t.TempDir()
	uvInstallIn(t, site, python, env, append(args, "--preview-features", "wheel-variants")...)
	return site
}

// uvInstallIn runs uv, which sees no configuration of this machine's and so asks no index but the one named.
func uvInstallIn(t testing.TB, site, python string, env []string, args ...string) {
	t.Helper()
	command := []string{
		"HOME=" + t.TempDir(), testkit.NewUV(t), "pip", "install", "--no-config", "--no-cache", "--no-python-downloads",
		"--python", python, "--target", site,
	}
	testkit.Run(t, "", testkit.Tool(t, "env"), slices.Concat([]string{"-i"}, env, command, args)...)
}

// uvLabel returns the label of the wheel that is installed in site, or "" if that is no variant.
func uvLabel(t testing.TB, site string) string {
	t.Helper()
	files, _ := filepath.Glob(filepath.Join(site, "*.dist-info", "variant.json"))
	if len(files) == 0 {
		return ""
	}
	var own struct{ Variants map[string]any }
	if err := json.Unmarshal(testkit.ReadFile(t, files[0]), &own); err != nil {
		t.Fatal(err)
	}
	return strings.Join(slices.Collect(maps.Keys(own.Variants)), " ")
}

// uvMachine returns the environment in which uv finds GPUs of these compute capabilities, such as "8.6".
// uv asks nvidia-smi, for which a script stands in.
func uvMachine(t testing.TB, gpus ...string) []string {
	t.Helper()
	script := `#!/bin/sh
case $1 in
-q) echo 'CUDA Version : 13.0' ;;
--query-gpu=driver_version) echo 580.65.06 ;;
--query-gpu=compute_cap) for gpu in $GPUS; do echo "$gpu"; done ;;
*) exit 2 ;;
esac
`
	dir := t.TempDir()
	if err := os.Chmod(testkit.WriteFile(t, filepath.Join(dir, "nvidia-smi"), script), 0o755); err != nil {
		t.Fatal(err)
	}
	return []string{"PATH=" + dir, "GPUS=" + strings.Join(gpus, " ")}
}

func uvDemo(t testing.TB, more map[string][]byte) string {
	t.Helper()
	files := map[string][]byte{"demo/__init__.py": nil, "demo/libsample.so": wheelFixture(t, "libsample.so")}
	maps.Copy(files, more)
	return wheelPack(t, "demo-1.0", "linux_x86_64", files)
}

// uvLabelled returns a variant wheel whose variant.json has the given version and other keys.
func uvLabelled(t testing.TB, version, label, keys string) string {
	t.Helper()
	text := `{"$schema": "https://variants-schema.wheelnext.dev/peps/` + version + `.json", ` + keys + `}`
	packed := uvDemo(t, map[string][]byte{"demo-1.0.dist-info/variant.json": []byte(text)})
	path := strings.TrimSuffix(packed, ".whl") + "-" + label + ".whl"
	if err := os.Rename(packed, path); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestUVPicksAWheelThatLostNothingForTheGPU(t *testing.T) {
	t.Parallel()
	python, index := testkit.PyTool(t, "python"), t.TempDir()
	wheelThin(t, nil, uvDemo(t, nil), "--arch", "80,89,90,120", "--style", "variant", "--index", index)
	url := wheelServe(t, filepath.Join(index, "variants"))
	for _, c := range []struct{ gpu, label string }{
		{"8.0", "sm80"}, {"8.6", "sm80"}, {"8.9", "sm89"}, {"9.0", "sm90"}, {"12.0", "sm120"}, {"12.1", "sm120"},
		{"7.5", ""}, {"10.0", ""}, {"", ""},
	} {
		site := uvInstall(t, python, uvMachine(t, strings.Fields(c.gpu)...), "--index-url", url, "demo")
		if got := uvLabel(t, site); got != c.label {
			t.Errorf("for the GPU %q, uv took the variant %q, want %q", c.gpu, got, c.label)
		}
		if c.label != "" {
			testkit.Run(t, "", testkit.Cuthin(t), "verify", testkit.Path(t, "testdata", "bin", "libsample.so"),
				filepath.Join(site, "demo", "libsample.so"), "--arch", c.gpu)
		}
	}

	site := uvInstall(t, python, uvMachine(t, "8.9"), "--index-url", wheelServe(t, filepath.Join(index, "sm_80")), "demo")
	if got := uvLabel(t, site); got != "sm89" {
		t.Errorf("from the index for sm_80, an sm_89 GPU got the variant %q, which lacks its kernels", got)
	}
}

func TestTheFatWheelIsTheFallback(t *testing.T) {
	t.Parallel()
	input, index := uvDemo(t, nil), t.TempDir()
	result := wheelThin(t, nil, input, "--arch", "90", "--style", "variant", "--index", index)
	folder := filepath.Dir(result.Wheels[0].Output)
	if !bytes.Equal(testkit.ReadFile(t, filepath.Join(folder, filepath.Base(input))), testkit.ReadFile(t, input)) {
		t.Error("the fallback is not the input")
	}
	// Neither is asked to pick a variant.
	for _, installer := range []string{"pip", "uv"} {
		e := newWheelEnv(t, installer)
		e.pip("install", "--index-url", wheelServe(t, filepath.Join(index, "variants")), "demo")
		if got := uvLabel(t, filepath.Dir(e.installed()[0])); got != "" {
			t.Errorf("%s took the variant %q", installer, got)
		}
	}

	// The input may lie in the output folder, and a folder does as well as an index.
	folder = filepath.Dir(input)
	testkit.Run(t, "", testkit.Cuthin(t), "wheel", input, "--arch", "90", "--style", "variant", "-o", folder)
	for gpu, want := range map[string]string{"9.0": "sm90", "8.0": ""} {
		site := uvInstall(t, testkit.PyTool(t, "python"), uvMachine(t, gpu), "--no-index", "--find-links", folder, "demo")
		if got := uvLabel(t, site); got != want {
			t.Errorf("for %s, uv took the variant %q from the folder, want %q", gpu, got, want)
		}
	}
}

func TestWhatIsNoFallback(t *testing.T) {
	t.Parallel()
	input := uvDemo(t, nil)
	small := wheelThin(t, nil, input, "--arch", "90", "--style", "variant").Wheels[0]
	thinned := filepath.Join(t.TempDir(), filepath.Base(input))
	testkit.Run(t, "", testkit.Cuthin(t), "thin", input, "--arch", "80,90", "-o", thinned)
	forGPUs := uvLabelled(t, "825/v0.1.1", "cuda",
		`"default-priorities": {"namespace": ["nvidia"]}, "variants": {"cuda": {"nvidia": {"sm_arch": ["80_real", "90_real"]}}}`)
	for _, c := range []struct {
		input, budget string
		notices       []string
	}{
		{input, fmt.Sprint(small.Size), []string{"over the limit"}},
		{thinned, "1GiB", []string{"lost kernels"}},
		{forGPUs, "1GiB", []string{"a variant for some GPUs already", "uv will not pick them"}},
	} {
		result := wheelThin(t, nil, c.input, "--arch", "90", "--style", "variant", "--max-size", c.budget)
		wheelWant(t, "the notices", result.notices, c.notices...)
		if wheels, _ := filepath.Glob(filepath.Join(filepath.Dir(result.Wheels[0].Output), "*.whl")); len(wheels) != 1 {
			t.Errorf("%s: want only the wheel for sm_90, got %q", c.notices[0], wheels)
		}
	}
}

func TestAVariantInputKeepsItsProviders(t *testing.T) {
	t.Parallel()
	input := uvLabelled(t, "850/v0.2.0", "mkl", `"default-priorities": {"namespace": ["blas"]},
		"providers": {"blas": {"static-properties": {"library": ["mkl"]}}}, "variants": {"mkl": {"blas": {"library": ["mkl"]}}}`)
	folder := filepath.Dir(wheelThin(t, nil, input, "--arch", "90", "--style", "variant").Wheels[0].Output)
	for gpu, want := range map[string]string{"9.0": "mkl_sm90", "8.0": "mkl"} {
		site := uvInstall(t, testkit.PyTool(t, "python"), uvMachine(t, gpu), "--no-index", "--find-links", folder, "demo")
		if got := uvLabel(t, site); got != want {
			t.Errorf("for %s, uv took the variant %q, want %q", gpu, got, want)
		}
	}
}

func TestVariantsThatNoInstallerCouldChooseAmongAreRefused(t *testing.T) {
	t.Parallel()
	const cuda = `"default-priorities": {"namespace": ["nvidia"]}, "variants": {"cuda": {"nvidia": {"sm_arch": ["80_real"]}}}`
	older := uvLabelled(t, "825/v0.1.1", "cuda", cuda)
	fixed := uvLabelled(t, "850/v0.2.0", "cuda", cuda+`, "providers": {"nvidia": {"static-properties": {"sm_arch": ["80_real"]}}}`)
	for _, c := range []struct{ input, output, want string }{
		{fixed, t.TempDir(), "every machine would get the same wheel"},
		{uvLabelled(t, "850/v0.2.0", "cuda", cuda), t.TempDir(), `names no provider for the namespace "nvidia"`},
		{uvDemo(t, nil), filepath.Dir(older), "remove the wheels of the older build"},
	} {
		before, _ := os.ReadDir(c.output)
		r := testkit.Try(t, "", nil, testkit.Cuthin(t), "wheel", c.input, "--arch", "80", "--style", "variant", "-o", c.output)
		wheelWant(t, "the error", r.Stderr, c.want)
		if after, _ := os.ReadDir(c.output); r.Code != 1 || len(after) != len(before) {
			t.Errorf("%s: exit %d, and the folder holds %v", c.want, r.Code, after)
		}
	}
}

func TestAVariantWheelsAdviceWorks(t *testing.T) {
	t.Parallel()
	python := testkit.PyTool(t, "python")
	folder := filepath.Dir(wheelThin(t, nil, uvDemo(t, nil), "--arch", "80,90", "--style", "variant").Wheels[0].Output)
	source := []string{"--no-index", "--find-links", folder}
	for _, c := range []struct{ gpus, setting, want string }{
		{"8.0", "CUDA_DEVICE_ORDER=PCI_BUS_ID", "sm80"},
		{"8.0 9.0", "CUDA_VISIBLE_DEVICES=0", ""}, // uv would pick sm90 again
	} {
		site := uvInstall(t, python, uvMachine(t, "9.0"), append(source, "demo")...)
		importDemo := func() testkit.Result {
			return testkit.Try(t, site, nil, testkit.Tool(t, "env"), "-i", c.setting, "CUTHIN_ARCH=80", python, "-B", "-c", "import demo")
		}
		_, advice, ok := strings.Cut(importDemo().Stderr, ": uv pip install ")
		if !ok {
			t.Fatal("the wheel for sm_90 gave no advice on sm_80")
		}
		env := append(uvMachine(t, strings.Fields(c.gpus)...), "UV_PREVIEW_FEATURES=wheel-variants")
		uvInstallIn(t, site, python, env, slices.Concat(source, strings.Fields(strings.ReplaceAll(advice, `"`, "")))...)
		if r, got := importDemo(), uvLabel(t, site); r.Code != 0 || got != c.want {
			t.Errorf("%s installed the variant %q, want %q\n%s", advice, got, c.want, r.Stderr)
		}
	}
}

func TestVerifyJudgesAVariantsProvider(t *testing.T) {
	t.Parallel()
	input := uvDemo(t, nil)
	output := wheelThin(t, nil, input, "--arch", "90", "--style", "variant").Wheels[0].Output
	testkit.Run(t, "", testkit.Cuthin(t), "verify", input, output, "--arch", "90")

	tree := wheelUnpack(t, output)
	file := filepath.Join(tree, "demo-1.0.dist-info", "variant.json")
	testkit.WriteFile(t, file, strings.Replace(string(testkit.ReadFile(t, file)), "nvidia-variant-provider", "another-provider", 1))
	changed := filepath.Join(t.TempDir(), filepath.Base(output))
	if err := os.Rename(wheelPackTree(t, tree), changed); err != nil {
		t.Fatal(err)
	}
	r := testkit.Try(t, "", nil, testkit.Cuthin(t), "verify", input, changed, "--arch", "90")
	wheelWant(t, "the verdict", r.Stdout+r.Stderr, "its providers changed")
}
