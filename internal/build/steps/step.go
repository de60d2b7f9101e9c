// Package steps runs a graph of commands, skipping those whose results are
// still good.
//
// A step is good if its command line, its Key and the contents of everything
// that it read and wrote are what they were when it last succeeded, and no file
// has appeared where it looked for one. Times only save hashing a file again,
// so a touched file costs nothing, and a step that makes the same bytes as
// before does not disturb those after it.
package steps

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/cuthin/cuthin/internal/safefile"
)

// A Step makes files from files. Its paths are absolute, or relative to the
// runner's folder.
type Step struct {
	Label   string   // "compile src/a.cu"
	Inputs  []string // a step waits for those that other steps make
	After   []string // it waits for these too, but their change alone does not make it run
	Outputs []string // at least one
	Key     string   // whatever else decides the result, such as the tool's identity

	// Args is the tool and its arguments. No shell reads them.
	Args []string
	// Launcher goes before Args. It is taken not to change the result.
	Launcher []string
	// ThreadsFlag, with a number after it, lends the tool cores that would be idle.
	ThreadsFlag string
	// Slow, if set, guesses whether a compile that was never timed takes many times as long as most.
	Slow func() bool
	// Depfile is where the tool lists the other files that it read, in make's syntax.
	Depfile string
	// Discover is called after the step has run, with what its Depfile lists. It returns
	// more files that were read, and the paths where a file's coming or going may change the result.
	Discover func(listed []string) (read, sought []string)
	// Check judges a tool that exited 0, given what it printed.
	Check func(output string) error
	// Explain gives the cause and remedy of a failure, or "" if it knows none.
	Explain func(output string) string
	// Advise picks, from what a tool printed, advice that is repeated even when the step is skipped.
	Advise func(output string) []string

	// Func does the work in this process, instead of a tool. It must replace
	// each output whole or not at all.
	Func func(context.Context) error
}

// Resolve returns the place of a step's path, given the runner's folder.
func Resolve(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

// Write returns a step that puts data in a file.
func Write(dir, path string, data []byte) Step {
	return Step{
		Label: "write " + path, Outputs: []string{path}, Key: fmt.Sprintf("%x", sha256.Sum256(data)),
		Func: func(context.Context) error { return safefile.WriteFile(Resolve(dir, path), data, 0o644) },
	}
}

// Copy returns a step that copies a file with its mode. A program that has the
// old file open, or loaded, keeps the old contents.
func Copy(dir, from, to string) Step {
	return Step{
		Label: "write " + to, Inputs: []string{from}, Outputs: []string{to},
		Func: func(ctx context.Context) error { return safefile.CopyFile(ctx, Resolve(dir, from), Resolve(dir, to)) },
	}
}

// Symlink returns a step that makes a symbolic link to a file in the same folder.
func Symlink(dir, file, link string) Step {
	return Step{
		Label: "write " + link, Inputs: []string{file}, Outputs: []string{link},
		Func: func(context.Context) error { return LinkFile(file, Resolve(dir, link)) },
	}
}

// LinkFile does the work of a [Symlink] step.
func LinkFile(file, link string) error {
	target, _ := os.Readlink(link)
	if target == filepath.Base(file) {
		return nil
	}
	os.Remove(link)
	return os.Symlink(filepath.Base(file), link)
}

// A Failure is a tool that failed, or whose result was refused.
type Failure struct {
	Label   string
	Cause   string // with its remedy, where one is known
	Command []string
	Output  string
}

func (f *Failure) Error() string {
	return strings.TrimSpace(fmt.Sprintf("%s: %s\n\n$ %s\n%s", f.Label, f.Cause, Quote(f.Command...), f.Output))
}

// Quote returns the words as a POSIX shell would have to be given them.
func Quote(words ...string) string {
	quoted := make([]string, len(words))
	for i, w := range words {
		if w == "" || strings.ContainsAny(w, " \t\n\"'\\$`*?[]{}()<>|&;#~!") {
			w = "'" + strings.ReplaceAll(w, "'", `'\''`) + "'"
		}
		quoted[i] = w
	}
	return strings.Join(quoted, " ")
}

// Identity returns text for a step's Key that changes when one of the programs
// is replaced. Programs are too large to hash on every build.
func Identity(programs ...string) string {
	var b strings.Builder
	for _, path := range programs {
		if info, err := os.Stat(path); err == nil {
			fmt.Fprintf(&b, "%s %d %d\n", path, info.Size(), info.ModTime().UnixNano())
		}
	}
	return b.String()
}
