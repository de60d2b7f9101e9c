package e2e

import (
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

const guardLine = "import _cuthin_guard_demo  # noqa"

// guardDemo packs the sample library, and more files, as demo 1.0.
func guardDemo(t testing.TB, more map[string]string) string {
	files := map[string][]byte{"demo/libsample.so": wheelFixture(t, "libsample.so"), "demo/__init__.py": nil}
	for name, text := range more {
		files[name] = []byte(text)
	}
	return wheelPack(t, "demo-1.0", "linux_x86_64", files)
}

// wheelEdit returns a copy of a wheel in which a function has changed the files.
func wheelEdit(t testing.TB, path string, edit func(tree string)) string {
	t.Helper()
	tree := wheelUnpack(t, path)
	edit(tree)
	made := wheelPackTree(t, tree)
	renamed := filepath.Join(filepath.Dir(made), filepath.Base(path))
	if err := os.Rename(made, renamed); err != nil {
		t.Fatal(err)
	}
	return renamed
}

func TestEveryKindOfModuleIsGuarded(t *testing.T) {
	t.Parallel()
	guarded := map[string]string{
		"bare/__init__.py":                         "if True:\n    A = 1  # no final newline",
		"crlf/__init__.py":                         "\"\"\"Text.\"\"\"\r\nfrom __future__ import annotations\r\nA = 1\r\n",
		"bom/__init__.py":                          "\ufeffA = 1\n",
		"latin/__init__.py":                        "# coding: latin-1\nA = len('\xe9')\n",
		"mac/__init__.py":                          "A = 1\r",
		"lazy/__init__.py":                         "import sys, types\nsys.modules[__name__] = types.SimpleNamespace(A=1)\n",
		"cached/__init__.py":                       "A = 1\n",
		"single.py":                                "A = 1\n",
		"space/inner/__init__.py":                  "A = 1\n",
		"oldspace/inner/__init__.py":               "A = 1\n",
		"demo-1.0.data/purelib/stored/__init__.py": "A = 1\n",
	}
	untouched := map[string]string{
		"oldspace/__init__.py": "# shared\n__path__ = __import__('pkgutil').extend_path(__path__, __name__)\n",
		"bare/sub/__init__.py": "",
		"_hook.py":             "",
	}
	files := maps.Clone(guarded)
	maps.Copy(files, untouched)
	input := wheelEdit(t, guardDemo(t, files), func(tree string) {
		testkit.Run(t, tree, testkit.PyTool(t, "python"), "-m", "compileall", "--invalidation-mode", "unchecked-hash", "cached")
	})
	thinned := wheelThin(t, nil, input, "--arch", "80,90").Wheels[0].Output
	testkit.Run(t, "", testkit.Cuthin(t), "verify", input, thinned, "--arch", "80")
	for name, text := range untouched {
		if got := wheelMember(t, thinned, name); got != text {
			t.Errorf("%s became %q", name, got)
		}
	}
	wheelWant(t, "a file from Windows", wheelMember(t, thinned, "crlf/__init__.py"), "A = 1\r\n"+guardLine+"\r\n")

	e := newWheelEnv(t, "uv")
	e.pip("install", "--no-index", thinned)
	const importEach = `import importlib
for name in "bare crlf bom latin mac lazy cached single space.inner oldspace.inner stored".split():
    try: print(importlib.import_module(name).A, end="")
    except ImportError as error: print("x" if "lacks kernels for sm_90" in str(error) else error, end="")`
	for gpu, want := range map[string]string{"86": "1", "90": "x", "70": "1"} {
		if got := e.run(importEach, "CUTHIN_ARCH="+gpu); got != strings.Repeat(want, len(guarded)) {
			t.Errorf("on sm_%s the imports give %q", gpu, got)
		}
	}

	// Another GPU's wheel takes this one's place.
	const advise = "try: import demo\nexcept ImportError as error: print(error)"
	e.follow(e.run(advise, "CUTHIN_ARCH=90"), filepath.Dir(thinned))
	if got := e.run(advise, "CUTHIN_ARCH=90"); got != "" {
		t.Errorf("after the advice: %s", got)
	}
	e.follow(e.run(advise, "CUTHIN_ARCH=75"), filepath.Dir(input))
	if got := e.run(advise, "CUTHIN_ARCH=75"); got != "" {
		t.Errorf("after the advice to take the original: %s", got)
	}

	unguarded := wheelThin(t, nil, input, "--arch", "80", "--no-guard").Wheels[0].Output
	if strings.Contains(string(testkit.ReadFile(t, unguarded)), "_cuthin_guard") || wheelMember(t, unguarded, "single.py") != "A = 1\n" {
		t.Error("--no-guard left a guard in")
	}
}

var adviceCommand = regexp.MustCompile(`(?m)(uv )?pip install (.*)$`)

// follow runs the one command that a message gives, with the wheels of a folder in reach.
func (e wheelEnv) follow(message, folder string) {
	e.Helper()
	commands := adviceCommand.FindAllStringSubmatch(message, -1)
	if len(commands) != 1 || (commands[0][1] != "") != (e.installer == "uv") {
		e.Fatalf("want one command for %s in: %s", e.installer, message)
	}
	words := strings.Fields(strings.ReplaceAll(commands[0][2], `"`, ""))
	e.pip("install", append([]string{"--no-index", "--find-links", folder}, words...)...)
}

func TestTheGuardKnowsWhatFilesWithNoStampLost(t *testing.T) {
	t.Parallel()
	input := wheelPack(t, "demo-1.0", "linux_x86_64", map[string][]byte{
		"demo/__init__.py": nil, "demo/k.fatbin": wheelFixture(t, "scale.fatbin"), "demo/scale.o": wheelFixture(t, "scale.o"),
		"demo/sample.lib": wheelFixture(t, "sample.lib"),
	})
	thinned := wheelThin(t, nil, input, "--arch", "80").Wheels[0].Output
	testkit.Run(t, "", testkit.Cuthin(t), "verify", input, thinned, "--arch", "80")
	got := testkit.Try(t, wheelUnpack(t, thinned), []string{"CUTHIN_ARCH=90"}, testkit.PyTool(t, "python"), "-c", "import demo")
	wheelWant(t, "the import", got.Stderr, "lacks kernels for sm_90")
	for flags, want := range map[string]string{"--arch 90": "sm_90", "--arch 80 --no-guard": "start again from the original"} {
		r := testkit.Try(t, "", nil, testkit.Cuthin(t), append([]string{"wheel", thinned, "-o", t.TempDir()}, strings.Fields(flags)...)...)
		if wheelWant(t, "splitting it again with "+flags, r.Stderr, want); r.Code == 0 {
			t.Errorf("%s was not refused", flags)
		}
	}
}

func TestTheGuardStopsAGPUWhoseLooseCubinWasRemoved(t *testing.T) {
	t.Parallel()
	input := wheelEdit(t, guardDemo(t, nil), func(tree string) {
		cubins := testkit.Path(t, "testdata", "bin", "scale.fatbin")
		testkit.Run(t, filepath.Join(tree, "demo"), testkit.CUDATool(t, "cuobjdump"), "-xelf", "all", cubins)
	})
	thinned := wheelThin(t, nil, input, "--arch", "80", "--loose").Wheels[0].Output
	testkit.Run(t, "", testkit.Cuthin(t), "verify", input, thinned, "--arch", "80")
	got := testkit.Try(t, wheelUnpack(t, thinned), []string{"CUTHIN_ARCH=86"}, testkit.PyTool(t, "python"), "-c", "import demo")
	wheelWant(t, "the import", got.Stderr, "lacks kernels for sm_86")
}

func TestTheFatWheelOfTheNameStyle(t *testing.T) {
	t.Parallel()
	input := wheelEdit(t, guardDemo(t, nil), func(tree string) {
		testkit.WriteFile(t, filepath.Join(tree, "demo-1.0.dist-info", "METADATA"),
			"Metadata-Version: 2.5\nName: demo\nVersion: 1.0\nImport-Name: demo\nProvides-Extra: fat\nRequires-Dist: lard; extra == 'fat'\n")
	})
	flags := []string{"--arch", "80,90", "--style", "name"}
	result := wheelThin(t, nil, input, flags...)
	fat := result.Fat[0].Output
	if filepath.Base(fat) != "demo_gpu-1.0.999-py3-none-linux_x86_64.whl" || wheelMember(t, fat, "demo/libsample.so") != wheelMember(t, input, "demo/libsample.so") {
		t.Errorf("%s is not the fat wheel", fat)
	}
	testkit.Run(t, "", testkit.Cuthin(t), "verify", input, fat, "--arch", "75,120")
	wheelWant(t, "the notices", result.notices, "the extra for the fat wheel is fat-gpu")
	wheelWant(t, "its METADATA", wheelMember(t, fat, "demo_gpu-1.0.999.dist-info/METADATA"), "Requires-Dist: demo==1.0\n", "Import-Name: demo")
	plain := func(result wheelResult) string {
		return wheelMember(t, result.Plain[0].Output, "demo-1.0.dist-info/METADATA")
	}
	wheelWant(t, "the plain wheel", plain(result), "lard; extra == 'fat'", `demo-gpu==1.0.999; extra == "fat-gpu"`, `demo-gpu==1.0.90; extra == "sm90"`)
	if strings.Contains(plain(result), "Import-Name") {
		t.Error("two projects declare the same Import-Name")
	}

	again := wheelThin(t, []string{"SOURCE_DATE_EPOCH=1700000000"}, fat, flags...)
	if plain(again) != plain(result) || again.Wheels[1].Version != "1.0.90" || len(again.Fat) != 1 {
		t.Errorf("the fat wheel is split otherwise than its original: %+v", again)
	}
	testkit.Run(t, "", testkit.Cuthin(t), "verify", fat, again.Wheels[1].Output, "--arch", "90")
	if narrowed := wheelThin(t, nil, result.Wheels[0].Output, "--arch", "86", "--style", "name"); len(narrowed.Fat) > 0 {
		t.Errorf("a thin wheel was published as the fat one: %+v", narrowed.Fat)
	}

	budget := strconv.FormatInt(max(result.Wheels[0].Size, result.Wheels[1].Size), 10)
	small := wheelThin(t, nil, input, append(flags, "--max-size", budget)...)
	wheelWant(t, "the notices", small.notices, "the fat wheel is left out")
	advice := plain(small) + wheelMember(t, small.Plain[0].Output, "demo.py") + wheelMember(t, small.Wheels[0].Output, "_cuthin_guard_demo.py")
	if len(small.Fat) > 0 || strings.Contains(advice, "fat-gpu") {
		t.Errorf("a fat wheel over the budget is still written or offered: %+v", small.Fat)
	}
}
