package dir

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/testkit"
)

// Each case starts from a process killed while it replaced a and its other name b.
func TestRecoverRenamesOnlyWhatIsStillDue(t *testing.T) {
	for name, c := range map[string]struct {
		published, reinstalled bool
		want                   map[string]string
	}{
		"before a was replaced":       {false, false, map[string]string{"a": "old", "b": "old"}},
		"after a was replaced":        {true, false, map[string]string{"a": "new", "b": "new"}},
		"and b was since reinstalled": {true, true, map[string]string{"a": "new", "b": "the user's"}},
	} {
		t.Run(name, func(t *testing.T) {
			must := func(err error) {
				t.Helper()
				if err != nil {
					t.Fatal(err)
				}
			}
			dir := t.TempDir()
			a, b := testkit.WriteFile(t, filepath.Join(dir, "a"), "old"), filepath.Join(dir, "b")
			must(os.Link(a, b))
			old, err := os.Stat(b)
			must(err)
			fresh := testkit.WriteFile(t, filepath.Join(dir, ".a.cuthin-tmp"), "new")
			must(os.Link(fresh, safefile.AliasPath(b, old)))
			if c.published {
				must(os.Rename(fresh, a))
			}
			if c.reinstalled {
				testkit.WriteFile(t, b, "the user's")
			}

			found := &holding{walker: walker{root: dir}}
			must(found.list(t.Context(), new(pack.Job)))
			must(found.recover(t.Context(), new(pack.Job)))
			entries, err := os.ReadDir(dir)
			must(err)
			got := map[string]string{}
			for _, e := range entries {
				got[e.Name()] = string(testkit.ReadFile(t, filepath.Join(dir, e.Name())))
			}
			if diff := cmp.Diff(c.want, got); diff != "" {
				t.Errorf("the folder (-want +got):\n%s", diff)
			}
		})
	}
}
