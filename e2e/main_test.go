// Package e2e tests the cuthin command as a user runs it, with real tools as judges.
package e2e

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestMain(m *testing.M) { testkit.Main(m) }

// TestScripts runs testdata/script. In a script, $TESTDATA is the testdata
// folder, and "exits N PROGRAM ARGS..." is exec with an exact exit code.
func TestScripts(t *testing.T) {
	t.Parallel()
	for _, tool := range []string{"gzip", "stat", "tar", "truncate"} {
		testkit.Tool(t, tool)
	}
	bin, testdata := filepath.Dir(testkit.Cuthin(t)), testkit.Path(t, "testdata")
	testscript.Run(t, testscript.Params{
		Dir: filepath.Join(testdata, "script"),
		Setup: func(env *testscript.Env) error {
			env.Setenv("PATH", bin+string(os.PathListSeparator)+env.Getenv("PATH"))
			env.Setenv("TESTDATA", testdata)
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){"exits": exits},
	})
}
