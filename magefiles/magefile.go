//go:build mage

// The targets of this repository. Those that users can import are in targets.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"strings"

	//mage:import
	_ "github.com/cuthin/cuthin/magefiles/targets"
)

// run runs a program without a shell, with env added to the environment.
func run(ctx context.Context, dir string, env []string, args ...string) error {
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, os.Stdout, os.Stderr
	cmd.Env = append(cmd.Environ(), env...)
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", strings.Join(args, " "), err)
	}
	return nil
}

// Test runs the tests that need no GPU and no corpus. With -race, the race detector watches them and the command that they run.
func Test(ctx context.Context, race *bool) error {
	skips, err := os.CreateTemp("", "cuthin-skips-")
	if err != nil {
		return err
	}
	defer os.Remove(skips.Name())
	defer skips.Close()
	env := []string{"CUTHIN_SKIP_LOG=" + skips.Name()}
	if race != nil && *race {
		// A race-enabled program otherwise sleeps for a second as it exits.
		env = append(env, "GOFLAGS="+os.Getenv("GOFLAGS")+" -race", "GORACE=atexit_sleep_ms=0")
	}
	return errors.Join(run(ctx, "", env, "go", "test", "-timeout=30m", "./..."), reportSkips(skips))
}

// reportSkips prints what the skipped tests lacked, given a line for each test.
func reportSkips(log io.Reader) error {
	text, err := io.ReadAll(log)
	count := map[string]int{}
	for lack := range strings.Lines(string(text)) {
		count[lack]++
	}
	for _, lack := range slices.Sorted(maps.Keys(count)) {
		fmt.Printf("SKIPPED %d test(s), missing: %s", count[lack], lack)
	}
	return err
}

// Lint runs gofmt, go vet and staticcheck on all code, and go vet for Windows and macOS.
func Lint(ctx context.Context) error {
	unformatted, err := exec.CommandContext(ctx, "gofmt", "-l", ".").CombinedOutput()
	if err != nil || len(unformatted) > 0 {
		return errors.Join(fmt.Errorf("gofmt -l lists: %s", unformatted), err)
	}
	const tags = "-tags=corpus,gpu,large,mage"
	return errors.Join(
		run(ctx, "", nil, "go", "vet", tags, "./..."),
		run(ctx, "", nil, "go", "tool", "staticcheck", tags, "./..."),
		run(ctx, "", []string{"GOOS=windows"}, "go", "vet", "."),
		run(ctx, "", []string{"GOOS=darwin"}, "go", "vet", "."),
	)
}

// Bench times cuthin beside its peers on the corpus. With -only, it runs the benchmarks whose names match.
func Bench(ctx context.Context, only *string) error {
	if err := errors.Join(Tools(ctx), Corpus(ctx)); err != nil {
		return err
	}
	pattern := "."
	if only != nil {
		pattern = *only
	}
	return run(ctx, "", nil, "go", "test", "-tags=corpus", "-timeout=1h", "-run=^$", "-bench="+pattern, "-benchtime=5x", "./e2e")
}
