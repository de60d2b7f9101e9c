package release

import (
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/build/python"
	"github.com/cuthin/cuthin/link"
)

// systemOf returns a target without its processor: "linux" or "windows".
func systemOf(target string) (string, error) {
	if !slices.Contains(link.Targets, target) {
		err := fmt.Errorf("the target cannot be %q; choose from %s", target, strings.Join(link.Targets, ", "))
		return "", &bundle.UsageError{Err: err}
	}
	system, _, _ := strings.Cut(target, "-")
	return system, nil
}

func isCross(target string) bool { return target == link.Arm64 && runtime.GOARCH != "arm64" }

// targetName is what results and release.json call the target.
func (p *project) targetName() string {
	if p.arm64 {
		return link.Arm64
	}
	return p.target
}

// crossPython lets this machine's interpreter stand for the same version on arm64. Both are 64-bit
// and little-endian, so the headers describe the same ABI, and a module links no library of Python's.
func (p *project) crossPython() error {
	if !p.arm64 {
		return nil
	}
	for _, l := range p.Libraries {
		if slices.Contains(l.PythonHeaders, python.Torch) {
			return l.At("python_headers", errors.New("this machine's PyTorch has no libraries for arm64; build the operator on an arm64 machine"))
		}
	}
	p.python.Suffix = strings.Replace(p.python.Suffix, "-x86_64-", "-aarch64-", 1)
	return nil
}
