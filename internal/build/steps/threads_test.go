package steps

import (
	"context"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A heavy compile among light ones gets threads, unless the user has set the number of jobs.
func TestASlowStepGetsThreads(t *testing.T) {
	sh := testkit.Tool(t, "sh")
	for jobs, wantThreads := range map[int]bool{0: true, 2: false} {
		var all []Step
		for _, name := range []string{"light", "lighter", "heavy"} {
			all = append(all, Step{
				Label: name, Outputs: []string{name}, Depfile: name + ".d", ThreadsFlag: "--threads=",
				Args: []string{sh, "-c", `echo "$@" > $0; echo "$0:" > $0.d`, name},
				Slow: func() bool { return name == "heavy" },
			})
		}
		runner := Runner{Dir: t.TempDir(), State: "state", Jobs: jobs}
		if err := runner.Run(context.Background(), all); err != nil {
			t.Fatal(err)
		}
		got := string(testkit.ReadFile(t, filepath.Join(runner.Dir, "heavy")))
		if strings.HasPrefix(got, "--threads=") != wantThreads {
			t.Errorf("with %d jobs, the heavy step got %q", jobs, got)
		}
	}
}
