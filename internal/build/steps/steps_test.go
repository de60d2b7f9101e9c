package steps

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/testkit"
)

// run runs the steps, and returns the labels of those that ran.
func run(t *testing.T, dir string, all ...Step) (ran []string, err error) {
	t.Helper()
	err = Runner{Dir: dir, State: "state", Jobs: 1, Report: func(e Event) {
		if e.Ran {
			ran = append(ran, e.Step.Label)
		}
	}}.Run(t.Context(), all)
	return ran, err
}

func wantRan(t *testing.T, dir string, all []Step, want ...string) {
	t.Helper()
	if ran, err := run(t, dir, all...); err != nil || !slices.Equal(ran, want) {
		t.Fatalf("ran %q, %v; want %q", ran, err, want)
	}
}

func TestSameBytesStopAChange(t *testing.T) {
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "in"), "b\na\n")
	all := []Step{
		Copy(dir, "sorted", "out/copy"), // before the step that it waits for
		{Label: "sort", Args: []string{testkit.Tool(t, "sort"), "-o", "sorted", "in"}, Inputs: []string{"in"}, Outputs: []string{"sorted"}},
	}
	wantRan(t, dir, all, "sort", "write out/copy")
	wantRan(t, dir, all)
	testkit.WriteFile(t, filepath.Join(dir, "in"), "a\nb\n")
	wantRan(t, dir, all, "sort")
	all[1].Key = "another sort"
	wantRan(t, dir, all, "sort")
	testkit.WriteFile(t, filepath.Join(dir, "state"), "damaged")
	wantRan(t, dir, all, "sort", "write out/copy")
}

func TestAnEditDuringAStepIsNotLost(t *testing.T) {
	for _, found := range []string{"as an input", "by the depfile", "under both names"} {
		dir := t.TempDir()
		in, out := testkit.WriteFile(t, filepath.Join(dir, "in"), "old"), filepath.Join(dir, "out")
		step := Step{Label: "copy", Outputs: []string{"out"}, Inputs: []string{"in"}}
		if found == "by the depfile" {
			step.Inputs, step.Depfile = nil, testkit.WriteFile(t, filepath.Join(dir, "deps"), "out: in\n")
		}
		if found == "under both names" {
			step.Depfile = testkit.WriteFile(t, filepath.Join(dir, "deps"), "out: ./in\n")
		}
		step.Func = func(ctx context.Context) error {
			err := safefile.CopyFile(ctx, in, out)
			if string(testkit.ReadFile(t, in)) == "old" {
				testkit.WriteFile(t, in, "new")
			}
			return err
		}
		wantRan(t, dir, []Step{step}, "copy")
		wantRan(t, dir, []Step{step}, "copy")
		if got := string(testkit.ReadFile(t, out)); got != "new" {
			t.Errorf("%s: out is %q", found, got)
		}
	}
}

// Tools spell paths in their own ways: gold puts ./ before a version script.
func TestAFileJustMadeIsKnownByAnyName(t *testing.T) {
	for _, name := range []string{"./made", "sub/../made", "link", "$PWD/made"} {
		dir := t.TempDir()
		if err := errors.Join(os.Mkdir(filepath.Join(dir, "sub"), 0o777), os.Symlink("made", filepath.Join(dir, "link"))); err != nil {
			t.Fatal(err)
		}
		use := Copy(dir, "made", "out")
		use.Discover = func([]string) (read, sought []string) { return []string{strings.Replace(name, "$PWD", dir, 1)}, nil }
		all := []Step{Write(dir, "made", []byte("text")), use}
		wantRan(t, dir, all, "write made", "write out")
		if ran, err := run(t, dir, all...); err != nil || ran != nil {
			t.Errorf("listed as %s: a second run ran %q, %v", name, ran, err)
		}
	}
}

func TestAFileSavedJustBeforeARunIsNoEditDuringIt(t *testing.T) {
	dir := t.TempDir()
	step := Write(dir, "out", nil)
	step.Depfile = testkit.WriteFile(t, filepath.Join(dir, "deps"), "out: header\n")
	testkit.WriteFile(t, filepath.Join(dir, "header"), "")
	wantRan(t, dir, []Step{step}, "write out")
	wantRan(t, dir, []Step{step})
}

func TestAFailureLeavesNothingAndKeepsTheRest(t *testing.T) {
	dir := t.TempDir()
	bad := Step{
		Label: "bad", Args: []string{testkit.Tool(t, "sh"), "-c", "echo half >out; echo oops; exit 3"}, Inputs: []string{"first"}, Outputs: []string{"out"},
		Explain: func(output string) string { return "it said " + output },
	}
	first := Write(dir, "first", nil)
	ran, err := run(t, dir, first, bad, Copy(dir, "out", "after"))
	if f, ok := errors.AsType[*Failure](err); !ok || !strings.HasPrefix(f.Error(), "bad: it said oops\n") || len(ran) != 1 {
		t.Errorf("ran %q, %v", ran, err)
	}
	if _, err := os.Stat(filepath.Join(dir, "out")); err == nil {
		t.Error("the failed step's output remains")
	}
	wantRan(t, dir, []Step{first})
}

func TestBadGraphs(t *testing.T) {
	dir := t.TempDir()
	for want, all := range map[string][]Step{
		"circle":           {Copy(dir, "a", "b"), Copy(dir, "b", "a")},
		"made twice":       {Write(dir, "c", nil), Write(dir, "c", nil)},
		"reported success": {{Args: []string{testkit.Tool(t, "true")}, Outputs: []string{"d"}}},
	} {
		if _, err := run(t, dir, all...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestParseDepfile(t *testing.T) {
	for text, want := range map[string][]string{
		"c d.o : c\\ d\\ é.cu \\\n    i\\ n#c/h.h\n":         {"c d é.cu", "i n#c/h.h"}, // nvcc
		"a\\ b.o: a\\#.c $$x.h\n\n$$x.h:\n":                  {"a#.c", "$x.h"},          // gcc -MP
		"C:/b/a.obj : C:\\src\\a.cu \\\r\n C:/A\\ B/a.h\r\n": {`C:\src\a.cu`, "C:/A B/a.h"},
	} {
		if diff := cmp.Diff(want, ParseDepfile(text)); diff != "" {
			t.Errorf("%q (-want +got):\n%s", text, diff)
		}
	}
}

func TestQuoteSurvivesAShell(t *testing.T) {
	words := []string{"", "a b", "it's", `"$HOME"`, "`id`", "*", `\`, "~", "#"}
	got := testkit.Run(t, "", testkit.Tool(t, "sh"), "-c", `printf '%s\n' `+Quote(words...))
	if want := strings.Join(words, "\n") + "\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
