package e2e

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
	"github.com/cuthin/cuthin/templates"
)

func TestVerifyJudgesWhatSplittingWrites(t *testing.T) {
	t.Parallel()
	loader, err := templates.LoaderPython(templates.Loader{Name: "sample", Variants: []templates.LoaderVariant{
		{Path: "libsample.so", Serves: func(gpu fatbin.Arch) bool { return gpu.Number >= 75 }},
	}})
	if err != nil {
		t.Fatal(err)
	}
	fat := guardDemo(t, map[string]string{"demo/__init__.py": "A = 1\n", "demo/other.py": "", "demo/sample_loader.py": string(loader)})
	made := map[string]string{}
	for _, style := range []string{"name", "variant"} {
		made[style] = wheelThin(t, nil, fat, "--arch", "90,80", "--style", style).Wheels[1].Output
	}
	const guard, metadata = "_cuthin_guard_demo.py", "*.dist-info/METADATA"
	for _, c := range []struct{ style, file, from, to, want string }{
		{"name", "demo/__init__.py", `A`, "A", ""},
		{"name", "demo/__init__.py", `noqa\n`, "noqa\nA = 2\n", "by more than a last line"},
		{"name", "demo/__init__.py", `import.*\n`, "", "it does not import the guard"},
		{"name", "demo/other.py", `^`, guardLine + "\n", "other.py: its contents changed"},
		{"name", guard, `if _LOST:`, "if print():", "not a guard as cuthin writes one"},
		{"name", guard, `(_LOST: .*) = .*`, "$1 = []", "which lost kernels"},
		{"name", guard, `(_LOST: .*) = .*`, "$1 = [(10, 999)]", "which lost no kernels"},
		{"name", guard, `_NAME = "demo"`, `_NAME = "other"`, "and not this wheel"},
		{"name", guard, `path="sm80"`, `path="sm75"`, "not the wheel for sm80"},
		{"name", metadata, `$`, "Requires-Dist: other\n", `"Requires-Dist: other" was added`},
		{"name", metadata, `Requires-Dist.*\n`, "", `"Requires-Dist: demo==1.0" is missing`},
		{"name", metadata, `$`, "\nText", "its description changed"},
		{"name", "*.dist-info/WHEEL", `false`, "true", "WHEEL: its contents changed"},
		{"name", "demo/sample_loader.py", `\(75, 999\)`, "(90, 99)", ""},
		{"name", "demo/sample_loader.py", `\(75, 999\)`, "(70, 99)", "claims to serve sm_70"},
		{"name", "demo/sample_loader.py", `libsample`, "libother", "by more than the GPUs"},
		{"name", "demo/sample_loader.py", `$`, "print()\n", "by more than the GPUs"},
		{"variant", "*.dist-info/variant.json", `90_real`, "80_real", "not the one in the wheel's name"},
	} {
		spoiled := wheelEdit(t, made[c.style], func(tree string) {
			paths, _ := filepath.Glob(filepath.Join(tree, c.file))
			testkit.WriteFile(t, paths[0], regexp.MustCompile(c.from).ReplaceAll(testkit.ReadFile(t, paths[0]), []byte(c.to)))
		})
		r := testkit.Try(t, "", nil, testkit.Cuthin(t), "verify", fat, spoiled, "--arch", "90")
		if wheelWant(t, c.file+" with "+c.to, r.Stdout, c.want); (r.Code == 0) != (c.want == "") {
			t.Errorf("%s with %q: %+v", c.file, c.to, r)
		}
	}
}

// Earlier releases wrote no guard, and gave each GPU a project of its own.
func TestVerifyTakesTheNamesOfEarlierReleases(t *testing.T) {
	t.Parallel()
	fat := guardDemo(t, nil)
	library := wheelMember(t, wheelThin(t, nil, fat, "--arch", "90").Wheels[0].Output, "demo/libsample.so")
	for stem, want := range map[string]string{
		"demo_sm90-1.0": "ok: ",
		"demo_sm80-1.0": "for sm_80, which lost kernels",
		"demo_sm90-1.1": "its name is not one that cuthin gives",
	} {
		thinned := wheelPack(t, stem, "linux_x86_64", map[string][]byte{"demo/__init__.py": nil, "demo/libsample.so": []byte(library)})
		wheelWant(t, stem, testkit.Try(t, "", nil, testkit.Cuthin(t), "verify", fat, thinned, "--arch", "90").Stdout, want)
	}
}
