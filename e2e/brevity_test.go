//go:build unix

package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/phrase"
)

// crowdedFolder makes a folder with many files of each kind that gets a line or a notice.
func crowdedFolder(t *testing.T) folderRig {
	r := newFolderRig(t)
	for i := range 30 {
		r.write(fmt.Sprintf("env/lib%02d.dll", i), r.fixture("sample.dll"))
		r.write(fmt.Sprintf("env/other%02d.fatbin", i), r.fixture("family.fatbin"))
		r.write(fmt.Sprintf("env/data%02d.xz", i), "\xfd7zXZ\x00data")
	}
	r.write("env/z-largest.so", r.fixture("libsample.so"))
	return r
}

func TestThinOfAPackageFitsOnAScreen(t *testing.T) {
	t.Parallel()
	r := crowdedFolder(t)
	const line = "thin env --arch 61 --dry-run --exclude typo"
	brief, full := r.cuthin(0, line), r.cuthin(0, line+" -v")
	if lines := strings.Count(brief.Stdout+brief.Stderr, "\n"); lines > 20 {
		t.Errorf("there are %d lines:\n%s%s", lines, brief.Stdout, brief.Stderr)
	}
	r.says(brief.Stdout, "51 more files (-v lists them)", "(in all)")
	r.says(brief.Stderr, "other00.fatbin: emptied for sm_61", "data00.xz: left as it is")
	r.says(brief.Stderr, "(and 30 more files like it", "(and 29 more files like it")
	r.equal("whether the warning is last", strings.HasSuffix(brief.Stderr, "so it excludes nothing\n"), true)
	r.equal("minor notices", strings.Count(brief.Stderr, "of 2 fatbins"), 0)

	r.equal("the files with -v", strings.Count(full.Stdout, " -> "), 62)
	r.says(full.Stderr, "lib29.dll: emptied 1 of 2 fatbins", "other29.fatbin: emptied for", "data29.xz: left as it is")
	var result bundle.Result
	r.must(json.Unmarshal([]byte(r.cuthin(0, line+" --json").Stdout), &result))
	largest := result.Files[0]
	for _, f := range result.Files {
		if f.InputSize-f.Size > largest.InputSize-largest.Size {
			largest = f
		}
		if f.Changed {
			r.says(full.Stdout, f.Output)
		}
	}
	r.equal("the first file", strings.Fields(brief.Stdout)[0], largest.Output)
}

func TestInspectAndCheckOfAPackageFitOnAScreen(t *testing.T) {
	t.Parallel()
	r := crowdedFolder(t)
	inspected := r.cuthin(0, "inspect env --arch 61").Stdout
	r.says(inspected, "more files (-v lists them)", "(and 29 more files like it)")
	r.equal("the files that inspect names", strings.Count(inspected, "env/"), 11)
	r.says(inspected, "\nsm_61 ")
	r.says(r.cuthin(0, "inspect env -v").Stdout, "lib29.dll", "other29.fatbin", "data29.xz", "\ncompute_90 ", "THINNED")

	var report inspect.SizeReport
	r.must(json.Unmarshal([]byte(r.cuthin(0, "inspect env --json").Stdout), &report))
	bySize := func(a, b inspect.Variant) int { return cmp.Compare(a.Size, b.Size) }
	least, most := slices.MinFunc(report.Total.Variants, bySize), slices.MaxFunc(report.Total.Variants, bySize)
	everyGPU := r.cuthin(0, "inspect env").Stdout
	r.says(everyGPU, fmt.Sprintf("would leave %v to %v", phrase.Size(least.Size), phrase.Size(most.Size)))
	if lines := strings.Count(everyGPU, "\n"); lines > 25 {
		t.Errorf("inspect prints %d lines:\n%s", lines, everyGPU)
	}

	checked := r.cuthin(0, "check env --arch 61,80").Stdout
	if lines := strings.Count(checked, "\n"); lines > 25 {
		t.Errorf("check prints %d lines:\n%s", lines, checked)
	}
	r.equal("the worst file", strings.Fields(checked)[:5], []string{"env/other00.fatbin", "nothing", "runs", "on", "sm_61"})
	r.says(r.cuthin(0, "check env --arch 61,80 -v").Stdout, "lib29.dll has ", "other29.fatbin has ")
}
