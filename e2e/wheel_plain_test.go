package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestThePlainWheelNamesTheExtraToInstall(t *testing.T) {
	t.Parallel()
	input := wheelPack(t, "demo-1.0", "linux_x86_64", map[string][]byte{
		"demo/__init__.py": []byte("ANSWER = 1"), "demo/libsample.so": wheelFixture(t, "libsample.so"),
		"single.py": []byte("ANSWER = 2"), "demo-1.0.data/platlib/acme/inner/__init__.py": []byte("ANSWER = 3"),
	})
	result := wheelThin(t, nil, input, "--arch", "80,86,90", "--style", "name", "--index", t.TempDir())
	plain := result.Plain[0].Output
	tree := wheelUnpack(t, plain)
	testkit.Run(t, tree, testkit.PyTool(t, "ruff"), "check", "--no-cache", "demo.py")
	testkit.Run(t, tree, testkit.PyTool(t, "mypy"), "--strict", "--cache-dir", os.DevNull, "demo.py")

	const importAll = `import importlib
for name in "demo", "single", "acme.inner":
    try: print(importlib.import_module(name).ANSWER, end=" ")
    except ImportError as error: print(name, "says", error)`
	e := newWheelEnv(t, "uv")
	e.pip("install", "--no-index", "--find-links", filepath.Dir(plain), "demo")
	wheelWant(t, "on sm_89", e.run(importAll, "CUTHIN_ARCH=89"), `For sm_89 (from CUTHIN_ARCH), run: uv pip install "demo[sm86]==1.0"`, "single says demo was", "acme.inner says demo was")
	wheelWant(t, "on two GPUs", e.run(importAll, "CUTHIN_ARCH=80,86"), `pip install "demo[sm80]==1.0"`)
	wheelWant(t, "on a GPU with no wheel of its own", e.run(importAll, "CUTHIN_ARCH=75"), `pip install "demo[fat]==1.0"`)
	wheelWant(t, "on an old GPU", e.run(importAll, "CUTHIN_ARCH=70"), "no extra serves sm_70", `for sm_90: uv pip install "demo[sm90]==1.0"`)

	e.pip("install", "--index-url", wheelServe(t, result.Wheels[2].Index), "demo[sm90]")
	e.pip("install", "--dry-run", "--index-url", wheelServe(t, result.Index), "demo[sm80]")
	wheelWant(t, "with an extra", e.run(importAll+"\nimport importlib.metadata as m; print(m.version('demo'))"), "1 2 3 1.0")
	e.pip("uninstall", "demo-gpu")
	wheelWant(t, "without it again", e.run(importAll, "CUTHIN_ARCH=90"), `demo says demo was installed without the code for a GPU. For sm_90`)
	e.pip("uninstall", "demo")
	if left := e.installed(); len(left) > 0 {
		t.Errorf("uninstalling left %q", left)
	}
	if again := wheelThin(t, nil, result.Wheels[2].Output, "--arch", "90", "--style", "name"); len(again.Plain) > 0 {
		t.Errorf("a wheel that keeps its name got a plain one too: %+v", again.Plain)
	}
}

func TestWheelTakesSeveralWheels(t *testing.T) {
	t.Parallel()
	library := map[string][]byte{"demo/libsample.so": wheelFixture(t, "libsample.so")}
	linux, other := wheelPack(t, "demo-1.0", "linux_x86_64", library), wheelPack(t, "other-2", "any", library)
	windows := wheelPack(t, "demo-1.0", "win_amd64", map[string][]byte{"demo/sample.dll": wheelFixture(t, "sample.dll")})
	flags := []string{"--arch", "86", "--style", "name"}
	result := wheelThin(t, nil, linux, append([]string{windows, other, linux}, flags...)...)
	if len(result.Wheels) != 3 || len(result.Plain) != 2 {
		t.Fatalf("want a wheel for each input, and a plain one for each project: %+v", result)
	}
	for i, input := range []string{linux, windows, other} {
		w := result.Wheels[i]
		if w.Input != input || w.SHA256 != wheelThin(t, nil, input, flags...).Wheels[0].SHA256 {
			t.Errorf("%+v is not what %s gives alone", w, input)
		}
	}

	noCode := wheelPack(t, "pure-1", "any", map[string][]byte{"pure.py": nil})
	twin := wheelPack(t, "demo-1.0", "linux_x86_64", library)
	for second, want := range map[string]string{noCode: "nothing to thin", twin: "would both become"} {
		out := t.TempDir()
		r := testkit.Try(t, "", nil, testkit.Cuthin(t), append([]string{"wheel", linux, second, "-o", out}, flags...)...)
		wheelWant(t, "the error", r.Stderr, want)
		if written, _ := os.ReadDir(out); len(written) > 0 {
			t.Errorf("a failed run wrote %v", written)
		}
	}
	r := testkit.Try(t, "", nil, testkit.Cuthin(t), append([]string{"wheel", other, "-o", filepath.Dir(other)}, flags...)...)
	wheelWant(t, "a plain wheel in the input's place", r.Stderr, "is the input")
}
