package cli

import (
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/release"
)

// Test is the command that runs a manifest's test programs.
type Test struct {
	Names        []string `arg:"" optional:"" name:"name" help:"The tests to run. The default is all."`
	ProjectFlags `embed:""`
}

// Help is the long description.
func (*Test) Help() string {
	return `Builds what has changed, then runs each program of the manifest that has test = true. It runs the variant that this machine's GPU would get, or the fat one if there is no GPU. A program passes with exit code 0 and is skipped with 77. What it printed is shown if it does not pass, or with -v.

Examples:

    cuthin test
    cuthin test blur_test --debug`
}

// Run tests.
func (t *Test) Run(ctx context.Context, c *Console) error {
	project, err := t.project(c, t.Arch)
	if err != nil {
		return err
	}
	ended := func(run release.TestRun) {
		output := strings.TrimRight(run.Output, "\r\n")
		if output != "" && (t.Verbose || run.Status != release.TestPassed) {
			c.Notice("%s printed:\n%s", run.Name, output)
		}
	}
	result, err := release.Test(ctx, release.TestOptions{Project: project, Names: t.Names, Ended: ended})
	if err != nil {
		return c.withOptionRemedy(err)
	}
	return c.verdict(result.OK, result, func(w io.Writer) {
		counts := map[release.TestStatus]int{}
		for _, run := range result.Tests {
			counts[run.Status]++
			fmt.Fprintln(w, strings.TrimRight(fmt.Sprintf("%s\t%s\t%s", run.Status, phrase.Name(run.Path), run.Reason), "\t"))
		}
		fmt.Fprintf(w, "tested the %s variant: %d passed, %d skipped, %d failed\n",
			result.Variant, counts[release.TestPassed], counts[release.TestSkipped], counts[release.TestFailed])
	})
}
