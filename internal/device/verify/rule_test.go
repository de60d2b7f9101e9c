package verify

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// The two statements of the rule must agree on what may go, and on what may not.
func TestRuleAgreesWithThePlanner(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	known := fatbin.Known()
	for range 20000 {
		near := known[random.IntN(len(known)-6):][:7]
		var entries []fatbin.Entry
		for i := range 1 + random.IntN(6) {
			e := fatbin.Entry{Kind: []fatbin.Kind{fatbin.Cubin, fatbin.Cubin, fatbin.PTX, fatbin.LTO}[random.IntN(4)], Arch: near[random.IntN(7)], Offset: int64(i)}
			switch random.IntN(10) {
			case 0:
				e.Kind = fatbin.TileIR
			case 1, 2:
				e.Group = 16
			}
			if e.Arch.Number >= 100 {
				e.Arch.Suffix = []fatbin.Suffix{0, fatbin.Specific, fatbin.Family}[random.IntN(3)]
			}
			entries = append(entries, e)
		}
		list := fatbin.List{{Arch: near[random.IntN(7)], PTX: random.IntN(5) == 0}}
		needs := list.NeedsToLink(entries)
		original := &scan.Fatbin{Fatbin: fatbin.Fatbin{Entries: entries}}
		if registered := random.IntN(2) == 0; registered {
			needs = list.Needs(entries)
			original.Wrappers = []uint64{8}
		}
		excuse := func(keep []int) error {
			var kept, missing []fatbin.Entry
			for i, e := range entries {
				if slices.Contains(keep, i) {
					kept = append(kept, e)
				} else {
					missing = append(missing, e)
				}
			}
			return demand{list: list, linked: true}.excuse(&scan.Region{}, original, missing, kept)
		}
		if err := excuse(needs); err != nil {
			t.Fatalf("of %v, %v keeps %v: %v", entries, list, needs, err)
		}
		for i, needed := range needs {
			if excuse(slices.Delete(slices.Clone(needs), i, i+1)) == nil {
				t.Fatalf("of %v, %v may lose %v", entries, list, entries[needed])
			}
		}
	}
}

func TestThePlannersRulesAreNotCalled(t *testing.T) {
	sources, _ := filepath.Glob("*.go")
	sources = slices.DeleteFunc(sources, regexp.MustCompile(`_test\.go$`).MatchString)
	if len(sources) == 0 {
		t.Fatal("no source was found")
	}
	for _, path := range sources {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		if call := regexp.MustCompile(`\.(Needs|NeedsToLink|MayBeLinked|Regroup|Loads|RunsOn|JIT|Coverage|DeviceLink|SurelyNative)\(`).Find(text); call != nil {
			t.Errorf("%s calls %s", path, call)
		}
	}
}
