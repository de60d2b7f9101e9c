package cli

import (
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/phrase"
)

// screen is how many lines the findings about several files may take before they are summed up.
const screen = 16

// worstFirst orders the verdicts.
var worstFirst = []inspect.Verdict{inspect.Nothing, inspect.Unjudged, inspect.Partial, inspect.JIT, inspect.Native}

// printFiles gives each file's findings, or one line for each of the worst if that would be too long.
func printFiles(w io.Writer, r *inspect.CheckReport, verbose bool) {
	unread := pathsOf(r.Unopened)
	files := slices.DeleteFunc(slices.Clone(r.Files), func(f inspect.CheckedFile) bool { return unread[f.Path] })
	var full strings.Builder
	for _, f := range files {
		printFindings(&full, f)
		fmt.Fprintln(&full)
	}
	if verbose || len(files) == 1 || strings.Count(full.String(), "\n") <= screen {
		io.WriteString(w, full.String())
		return
	}

	all := len(files)
	files = slices.DeleteFunc(files, func(f inspect.CheckedFile) bool { return len(shortfalls(f)) == 0 })
	named, rest := listed(files, false, gravity)
	for _, f := range named {
		fmt.Fprintf(w, "%s\t%s\n", phrase.Name(f.Path), strings.Join(shortfalls(f), "; "))
	}
	if len(rest) > 0 {
		fmt.Fprintf(w, "%s like these\n", phrase.Count(len(rest), "more file"))
	}
	fmt.Fprintf(w, "Native files are not listed. -v gives the reasons for all %d files.\n\n", all)
}

// shortfalls says, for each verdict but native, which GPUs get it.
func shortfalls(f inspect.CheckedFile) (parts []string) {
	for _, verdict := range worstFirst {
		var gpus []string
		for _, found := range f.GPUs {
			if found.Verdict == verdict {
				gpus = append(gpus, found.GPU.String())
			}
		}
		if len(gpus) > 0 && verdict != inspect.Native {
			parts = append(parts, verdictWords(verdict)+" on "+strings.Join(gpus, ", "))
		}
	}
	switch {
	case len(f.HIP) > 0:
		parts = append(parts, "HIP code for AMD's GPUs, which is not judged")
	case len(f.GPUs) == 0:
		parts = append(parts, whyEmpty(f.Format))
	}
	return parts
}

// gravity is greater for a file with a worse verdict, and greatest for one that lost kernels.
func gravity(f inspect.CheckedFile) (worst int64) {
	for _, found := range f.GPUs {
		if found.Lost {
			return int64(len(worstFirst) + 1)
		}
		worst = max(worst, int64(len(worstFirst)-slices.Index(worstFirst, found.Verdict)))
	}
	return worst
}

// printProblems gives the first few, since one cause often fails every file.
func printProblems(w io.Writer, problems []inspect.Problem, verbose bool) {
	named, rest := listed(problems, verbose, func(inspect.Problem) int64 { return 0 })
	for _, problem := range named {
		fmt.Fprintf(w, "FAILED: %s\n", problem.Text)
	}
	if len(rest) > 0 {
		fmt.Fprintf(w, "FAILED: for %s (-v lists them)\n", phrase.Count(len(rest), "more reason"))
	}
}
