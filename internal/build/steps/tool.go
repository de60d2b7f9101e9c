package steps

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// LauncherEnv makes ccache and sccache preprocess each source. Their shortcut
// goes by the headers of the last compile, and misses a new one that hides one of those.
var LauncherEnv = []string{"CCACHE_NODIRECT=1", "SCCACHE_DIRECT=false"}

// runTool runs a step's command. Unless it succeeds, none of its files remain.
func runTool(ctx context.Context, dir string, s *Step, threads int) (output string, err error) {
	removeOutputs(dir, s) // a linker would otherwise write into a file that may be loaded
	defer func() {
		if err != nil {
			removeOutputs(dir, s)
		}
	}()

	args := slices.Concat(s.Launcher, s.Args)
	env := LauncherEnv
	// A launcher keys its cache on the flags, and may leave a server running
	// with the environment that it was given.
	if len(s.Launcher) == 0 {
		if s.ThreadsFlag != "" && threads > 1 {
			args = append(args, s.ThreadsFlag+strconv.Itoa(threads))
		}
		tmp, err := os.MkdirTemp("", "cuthin-")
		if err != nil {
			return "", fmt.Errorf("%s: %w; set TMPDIR to a folder that you can write to", s.Label, err)
		}
		defer os.RemoveAll(tmp)
		env = []string{"TMPDIR=" + tmp}
	}

	var printed bytes.Buffer
	cmd := Command(ctx, args[0], args[1:]...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, &printed, &printed
	cmd.Env = append(cmd.Environ(), env...)
	err = cmd.Run()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	output = strings.TrimSpace(printed.String())
	cause := ""
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		if s.Explain != nil {
			cause = s.Explain(output)
		}
		cause = cmp.Or(cause, fmt.Sprintf("%s failed (%v)", filepath.Base(args[0]), err))
	} else if s.Check != nil {
		if err := s.Check(output); err != nil {
			cause = err.Error()
		}
	}
	if cause != "" {
		return "", &Failure{Label: s.Label, Cause: cause, Command: args, Output: output}
	}
	return output, nil
}

// Command is exec.CommandContext for a program that starts others: when ctx
// ends, they all stop.
func Command(ctx context.Context, name string, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.WaitDelay = 2 * time.Second // a server that it started may hold the pipes open
	stopAsGroup(cmd)
	return cmd
}

// removeOutputs removes a step's outputs. For a compile it also removes the
// files that nvcc keeps beside an object, whose names extend the object's.
func removeOutputs(dir string, s *Step) {
	for _, path := range s.Outputs {
		os.Remove(Resolve(dir, path))
	}
	if s.Depfile == "" {
		return
	}
	os.Remove(Resolve(dir, s.Depfile))
	folder, name := filepath.Split(Resolve(dir, s.Outputs[0]))
	entries, _ := os.ReadDir(folder)
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), name+".") && !e.IsDir() {
			os.Remove(filepath.Join(folder, e.Name()))
		}
	}
}
