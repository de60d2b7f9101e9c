package python

import (
	"context"
	"os/exec"
	"strings"
)

// Classifiers returns all that PyPI accepts, as the package trove-classifiers lists them.
// It returns nil unless the interpreter, which is named as for [Ask], has that package.
func Classifiers(ctx context.Context, name string) []string {
	program, err := find(name)
	if err != nil {
		return nil
	}
	command := exec.CommandContext(ctx, program, "-X", "utf8", "-")
	command.Stdin = strings.NewReader("import sys; sys.path[:] = filter(None, sys.path); import trove_classifiers as t; print(*t.classifiers, sep='\\n')")
	out, err := command.Output()
	if err != nil {
		return nil
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' || r == '\r' })
}
