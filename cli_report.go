package main

import (
	"path/filepath"
	"strings"
)

type reportCommands struct{}

// pruneArgs returns the arguments to parse: run under the name nvprune, the
// program is cuthin prune.
func pruneArgs(program string, args []string) []string {
	if strings.TrimSuffix(strings.ToLower(filepath.Base(program)), ".exe") == "nvprune" {
		return append([]string{"prune"}, args...)
	}
	return args
}
