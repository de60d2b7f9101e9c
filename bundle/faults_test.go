package bundle

import (
	"bytes"
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/verify"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/records"
	"github.com/cuthin/cuthin/thin"
)

// A lie is given the true decision about a file, and changes it. The writers go by the result.
// It returns what takes the lie back, so that the judge goes by the truth.
type lie func(t *testing.T, d *pack.Decision, contents *flakyFile) (takeBack func())

// misleadWriters has every format write by a lie about the member with a name.
func misleadWriters(t *testing.T, name string, tell lie) {
	t.Cleanup(func() { rewritePackage = pack.Package.Rewrite })
	rewritePackage = func(p pack.Package, ctx context.Context, job *pack.Job) ([]*pack.Draft, error) {
		takeBack := func() { t.Errorf("nothing was decided about %s", name) }
		misled := *job
		misled.Wants = func(m *pack.Member, head []byte) bool { return m.Name == name || job.Wants(m, head) }
		misled.Decide = func(ctx context.Context, m *pack.Member, contents io.ReaderAt) *pack.Decision {
			if m.Name != name {
				return job.Decide(ctx, m, contents)
			}
			flaky := &flakyFile{ReaderAt: contents}
			d := &pack.Decision{Member: m}
			if name != notesName {
				d = job.Decide(ctx, m, flaky)
			}
			takeBack = tell(t, d, flaky)
			return d
		}
		drafts, err := p.Rewrite(ctx, &misled)
		if err != nil {
			t.Errorf("the writer itself failed: %v", err)
		}
		takeBack()
		return drafts, err
	}
}

// A flakyFile has one bit flipped whenever isWrong says so.
type flakyFile struct {
	io.ReaderAt
	at      int64
	isWrong func() bool
}

func (f *flakyFile) ReadAt(b []byte, offset int64) (int, error) {
	n, err := f.ReaderAt.ReadAt(b, offset)
	if i := f.at - offset; i >= 0 && i < int64(n) && f.isWrong != nil && f.isWrong() {
		b[i] ^= 1
	}
	return n, err
}

func leaveOut(_ *testing.T, d *pack.Decision, _ *flakyFile) func() {
	truth := d.Versions
	d.Versions = []pack.Version{{Changed: true, Removed: true}}
	return func() { d.Versions = truth }
}

// flipInCubin spoils the cubin that stays: either for the sums that records are given, or else for the writing after that.
func flipInCubin(forRecords bool) lie {
	return func(t *testing.T, d *pack.Decision, contents *flakyFile) func() {
		v := &d.Versions[0]
		truth, err := records.SumsOf(io.NewSectionReader(v.Plan, 0, v.Size), "sha256")
		if err != nil {
			t.Error(err)
		}
		library, cubin := sampleCode(t)
		contents.at = int64(bytes.Index(library, cubin) + len(cubin)/2)
		contents.isWrong = func() bool { return forRecords == (v.Digests == nil) }
		return func() { v.Sums = truth }
	}
}

func TestPlantedFaultsAreNeverPublished(t *testing.T) {
	for _, fault := range []struct {
		name  string
		plant func(*testing.T)
		// The error has each of these.
		says []string
	}{
		{name: "none", plant: func(*testing.T) {}},
		{
			name:  "a flipped byte in a cubin",
			plant: func(t *testing.T) { misleadWriters(t, libraryName, flipInCubin(false)) },
			says:  []string{libraryName + ": it"},
		},
		{
			name:  "a wrong RECORD",
			plant: func(t *testing.T) { misleadWriters(t, libraryName, flipInCubin(true)) },
			says:  []string{"RECORD", libraryName},
		},
		{
			name:  "a dropped member",
			plant: func(t *testing.T) { misleadWriters(t, notesName, leaveOut) },
			says:  []string{notesName + ": it is missing"},
		},
		{
			name:  "a needed cubin that the writer leaves out",
			plant: func(t *testing.T) { misleadWriters(t, cubinName, leaveOut) },
			says:  []string{cubinName + ": it is missing"},
		},
	} {
		for _, format := range sampleFormats {
			t.Run(fault.name+"/"+format.name, func(t *testing.T) {
				fault.plant(t)
				out, err := format.thin(t)
				if fault.says != nil {
					wantRefusal(t, out, err, fault.says...)
				} else if err != nil || len(namesIn(t, out)) != 1 {
					t.Errorf("wrote %q: %v", namesIn(t, out), err)
				}
			})
		}
	}
}

func TestAWrongRuleRemovesNoNeededCubin(t *testing.T) {
	right := isNeedless
	defer func() { isNeedless = right }()
	isNeedless = func([]fatbin.Entry, thin.Options) bool { return true }
	const refusal = "one of the GPUs can run it"
	for _, format := range sampleFormats {
		t.Run(format.name, func(t *testing.T) {
			out, err := format.thin(t)
			if format.name != "folder" {
				wantRefusal(t, out, err, cubinName, refusal)
				return
			}
			// In a folder, a file that fails stays whole, and the others are thinned.
			_, missing := os.Stat(filepath.Join(out, "app", cubinName))
			if err == nil || !strings.Contains(err.Error(), refusal) || missing != nil {
				t.Errorf("got error %v; the cubin: %v", err, missing)
			}
		})
	}
}

// Of two lists of diff IDs, readers take the last, and the writer updates the first.
func TestAWrongDiffIDIsNeverPublished(t *testing.T) {
	format := sampleFormat{fileName: "image", write: writeImage(`"diff_ids": [%[1]q], "diff_ids": [%[1]q]`)}
	out, err := format.thin(t)
	wantRefusal(t, out, err, "does not have the digests")
}

func wantRefusal(t *testing.T, out string, err error, says ...string) {
	t.Helper()
	if !errors.Is(err, verify.ErrFailed) {
		t.Fatalf("got error %v, want a failed verification", err)
	}
	for _, part := range says {
		if !strings.Contains(err.Error(), part) {
			t.Errorf("%q is missing from: %v", part, err)
		}
	}
	if names := namesIn(t, out); names != nil {
		t.Errorf("%q was left in the output's folder", names)
	}
}

func namesIn(t *testing.T, folder string) (names []string) {
	entries, err := os.ReadDir(folder)
	must(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}
