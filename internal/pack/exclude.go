package pack

import (
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"

	"github.com/bmatcuk/doublestar/v4"
)

// Exclusions are patterns that name members to leave alone. Each remembers whether it has matched.
type Exclusions []*exclusion

type exclusion struct {
	typed, glob string
	matched     atomic.Bool
}

// nvidiaPattern stands for the files that [IsNVIDIAs] names.
const nvidiaPattern = "@nvidia"

var nvidiaLibrary = regexp.MustCompile(`(?i)^(lib)?(cublas|cudnn|cufft|curand|cusolver|cusparse|cutensor|cudss|cudadevrt|` +
	`npp|nvjpeg|nvinfer|nvblas|cudart|cufile|cupti|nvrtc|nvjitlink|nvfatbin|nvvm|nvshmem|nvcomp|custatevec)`)

// IsNVIDIAs reports whether a file is named as one of the libraries that NVIDIA lets others redistribute only unmodified.
func IsNVIDIAs(name string) bool { return nvidiaLibrary.MatchString(path.Base(name)) }

// ParseExclusions reads patterns, each of which matches at any depth unless it starts with / or ./.
func ParseExclusions(patterns []string) (all Exclusions, _ error) {
	for _, typed := range patterns {
		glob := filepath.ToSlash(typed)
		if strings.TrimSpace(glob) == "" || !doublestar.ValidatePattern(glob) {
			return nil, fmt.Errorf("%q is not a pattern to exclude; write one such as 'libcublas*' or 'nvidia/**'", typed)
		}
		if !strings.HasPrefix(glob, "/") && !strings.HasPrefix(glob, "./") {
			glob = "**/" + glob
		}
		all = append(all, &exclusion{typed: typed, glob: strings.TrimPrefix(path.Clean(glob), "/")})
	}
	return all, nil
}

// Match reports whether a member with any of these names, or a folder that
// holds it, matches a pattern. It may be called from several goroutines.
func (all Exclusions) Match(names ...string) (excluded bool) {
	for _, e := range all {
		for _, name := range names {
			name = strings.TrimPrefix(path.Clean("/"+filepath.ToSlash(name)), "/")
			if e.matches(name) {
				e.matched.Store(true)
				excluded = true
			}
		}
	}
	return excluded
}

func (e *exclusion) matches(name string) bool {
	if e.typed == nvidiaPattern {
		return IsNVIDIAs(name)
	}
	return doublestar.MatchUnvalidated(e.glob, name) || doublestar.MatchUnvalidated(e.glob+"/**", name)
}

// Unmatched returns the patterns that have matched nothing so far, as they were typed.
func (all Exclusions) Unmatched() (patterns []string) {
	for _, e := range all {
		if !e.matched.Load() {
			patterns = append(patterns, e.typed)
		}
	}
	return patterns
}
