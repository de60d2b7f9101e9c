package e2e

import (
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/testkit"
)

type inspectResult struct {
	Files []inspectFigures
	Total inspectFigures
}

type inspectFigures struct {
	Path      string
	Size      int64
	Estimated bool
	HostSize  int64 `json:"host_size"`
	Code      []struct {
		Name, Kind, Arch string
		Entries          int
		Size             int64
	}
	Variants []struct {
		GPU, Verdict string
		Size         int64
		DeepSize     int64 `json:"deep_size"`
	}
}

// inspectAgreesWithThin holds every variant's size to that of thin --dry-run.
func inspectAgreesWithThin(t *testing.T, path string) inspectFigures {
	t.Helper()
	r, code := runJSON[inspectResult](t, "inspect", path)
	var gpus []string
	var sizes [2][]int64
	for _, v := range r.Total.Variants {
		gpus, sizes[0], sizes[1] = append(gpus, v.GPU), append(sizes[0], v.Size), append(sizes[1], v.DeepSize)
	}
	if code != 0 || len(gpus) < 2 {
		t.Fatalf("%s: exit %d, with variants for %q", path, code, gpus)
	}
	for i, deep := range []string{"--deep=false", "--deep"} {
		dry, _ := runJSON[struct {
			Files []struct {
				GPUs []string
				Size int64
			}
		}](t, "thin", path, "--each", "--dry-run", deep, "--arch", strings.Join(gpus, ","))
		planned := make([]int64, len(gpus))
		for _, f := range dry.Files {
			planned[slices.Index(gpus, f.GPUs[0])] += f.Size
		}
		if diff := cmp.Diff(planned, sizes[i]); diff != "" {
			t.Errorf("%s %s for %q (-thin +inspect):\n%s", path, deep, gpus, diff)
		}
	}
	return r.Total
}

// inspectAgreesWithCuobjdump compares the number of cubins and of PTX files for each GPU.
func inspectAgreesWithCuobjdump(t *testing.T, path string, got inspectFigures) {
	t.Helper()
	listing := testkit.Run(t, "", cudaTool(t, "13.1", "cuobjdump"), "-all", "-lelf", "-lptx", path)
	want, counts := map[string]int{}, map[string]int{}
	for _, m := range regexp.MustCompile(`\.(sm_\d+a?)f?\.(cubin|ptx)\n`).FindAllStringSubmatch(listing, -1) {
		want[m[1]+" "+m[2]]++
	}
	sum := got.HostSize
	for _, c := range got.Code {
		if sum += c.Size; c.Kind != "lto" {
			counts[strings.TrimSuffix(c.Arch, "f")+" "+c.Kind] += c.Entries
		}
	}
	if diff := cmp.Diff(want, counts); diff != "" || sum != got.Size {
		t.Errorf("%s: parts of %d bytes in a file of %d (-cuobjdump +inspect):\n%s", path, sum, got.Size, diff)
	}
}

func TestInspectFixtures(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"libsample.so", "sample.dll", "scale.o", "shift.obj", "family.fatbin", "lz4.fatbin", ""} {
		path := fixturePath(t, name)
		if got := inspectAgreesWithThin(t, path); name != "" && !strings.HasSuffix(name, ".obj") && !strings.HasSuffix(name, ".dll") {
			inspectAgreesWithCuobjdump(t, path, got)
		}
	}
}

func TestInspectShowsWhatDeepSaves(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "data.s"), ".section .rodata\n.balign 8\n.incbin \""+fixturePath(t, "scale.fatbin")+"\"\n.section .note.GNU-stack,\"\"\n")
	testkit.Run(t, dir, testkit.Tool(t, "gcc"), "-shared", "data.s", "-o", "data.so")
	path := filepath.Join(dir, "data.so")
	if v := inspectAgreesWithThin(t, path).Variants[0]; v.DeepSize >= v.Size {
		t.Errorf("--deep saves nothing: %+v", v)
	}
	wantText(t, testkit.Run(t, dir, testkit.Cuthin(t), "inspect", path), "WITH --deep")
}

func TestInspectEstimatesLargeLibraries(t *testing.T) {
	t.Parallel()
	for name, code := range map[string]string{
		"plain": "",
		// Nothing registers this fatbin, so it is pinned.
		"pinned": ".section .nv_fatbin,\"a\"\n.balign 8\n.incbin \"" + fixturePath(t, "shift.fatbin") + "\"\n",
	} {
		dir := t.TempDir()
		testkit.WriteFile(t, filepath.Join(dir, "big.s"), ".text\n.fill 17<<20,1,0x90\n"+code+".section .note.GNU-stack,\"\"\n")
		testkit.Run(t, dir, testkit.Tool(t, "gcc"), "-shared", fixturePath(t, "scale.o"), fixturePath(t, "shift.o"), "big.s", "-o", "big.so")
		if !inspectAgreesWithThin(t, dir).Estimated {
			t.Errorf("%s: the sizes are not called estimated", name)
		}
	}
}

func TestInspectAndCheckLookInsideWheels(t *testing.T) {
	t.Parallel()
	library := fixturePath(t, "libsample.so")
	wheel := wheelPack(t, "sample-1.0", "linux_x86_64", map[string][]byte{"sample/lib.so": testkit.ReadFile(t, library), "sample/__init__.py": nil})
	want, _ := runJSON[inspectResult](t, "inspect", library)
	got, _ := runJSON[inspectResult](t, "inspect", wheel)
	if diff := cmp.Diff(want.Total, got.Total); diff != "" || got.Files[0].Path != filepath.Join(wheel, "sample", "lib.so") {
		t.Errorf("%s (-library +wheel):\n%s", got.Files[0].Path, diff)
	}
	for gpu, want := range map[string]string{"P100": "nothing", "H100": "native"} {
		if found := checkOne(t, wheel, gpu); found.Verdict != want {
			t.Errorf("%s: %+v", gpu, found)
		}
	}
}

// The page is judged as Chromium parses it, with a file name that tries to be markup.
func TestInspectPageInBrowser(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "lib", `"><img src=x>&é.so`), testkit.ReadFile(t, fixturePath(t, "libsample.so")))
	testkit.WriteFile(t, filepath.Join(dir, "lib", "sample.dll"), testkit.ReadFile(t, fixturePath(t, "sample.dll")))
	testkit.WriteFile(t, filepath.Join(dir, "lib", "README"), []byte("text"))
	text := testkit.Run(t, dir, testkit.Cuthin(t), "inspect", "lib", "--html", "page.html")
	dom := browse(t, dir, "page.html")

	wantText(t, dom, `<b>"&gt;&lt;img src=x&gt;&amp;é.so</b>`, "<b>sample.dll</b>", "What each GPU would save", "compute_120")
	wantText(t, dom, regexp.MustCompile(`[\d.]+ KiB`).FindAllString(text[strings.Index(text, "in all"):], -1)...)
	wantText(t, dom, `sm_90 <span class="products">H100, H200</span>`, "not listed have no device code")
	var report inspect.SizeReport
	if err := json.Unmarshal([]byte(testkit.Run(t, dir, testkit.Cuthin(t), "inspect", "lib", "--json")), &report); err != nil {
		t.Fatal(err)
	}
	last := report.Total.Variants[len(report.Total.Variants)-1]
	wantText(t, dom, ">"+phrase.Size(report.Total.Size-last.Size).String()+"</td>")
	withoutTitles := regexp.MustCompile(`title="[^"]*"`).ReplaceAllString(dom, "")
	if bad := regexp.MustCompile(`<img|<script|<link|url\(|ZgotmplZ|NaN`).FindString(withoutTitles); bad != "" {
		t.Errorf("the page holds %q", bad)
	}
}
