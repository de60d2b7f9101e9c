package link

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/build/toolkit"
)

// Arm64 is the target of Linux on 64-bit Arm, such as Grace and Jetson.
const Arm64 = "linux-arm64"

// Targets are all that can be built for.
var Targets = []string{"linux", Arm64, "windows"}

// arm64Prefix starts the names of Debian's tools for that target.
const arm64Prefix = "aarch64-linux-gnu-"

// CrossesToArm64 reports whether the host compiler builds for [Arm64] on another kind of machine.
func (t *Toolchain) CrossesToArm64() bool { return t.cross }

func buildsForArm64(ctx context.Context, compiler string) bool {
	triple, _ := steps.Command(ctx, compiler, "-dumpmachine").Output()
	return strings.HasPrefix(string(triple), "aarch64")
}

// isCross reports whether a compiler builds for arm64 although this machine is another.
func isCross(ctx context.Context, compiler string) bool {
	return runtime.GOARCH != "arm64" && buildsForArm64(ctx, compiler)
}

// findCrossCompiler returns the compiler that the user named, if it builds for arm64, or else its
// twin that does. So one manifest, or one environment, can name g++-12 and serve both targets.
func findCrossCompiler(ctx context.Context, name, source string) (string, error) {
	twin := arm64Prefix + filepath.Base(cmp.Or(name, "g++"))
	candidates := []string{name, twin}
	if source != "host_compiler" {
		candidates = append(candidates, arm64Prefix+"g++") // a variable is set for this machine's own builds
	}
	for _, candidate := range candidates {
		found := lookPath(candidate)
		if found != "" && buildsForArm64(ctx, found) {
			return found, nil
		}
	}
	const remedy = "install one, as in apt install g++-aarch64-linux-gnu, or name one in host_compiler"
	if source == "host_compiler" {
		return "", fmt.Errorf("host_compiler is %q, which is no C++ compiler for arm64, and %s is not on PATH; %s", name, twin, remedy)
	}
	return "", fmt.Errorf("no C++ compiler for arm64 was found (%sg++ on PATH); %s", arm64Prefix, remedy)
}

// useArm64Runtime takes the toolkit's files for arm64 in place of this machine's.
func (t *Toolchain) useArm64Runtime(ctx context.Context, o ToolchainOptions) error {
	files, err := t.cuda.Arm64(ctx, toolkit.Options{Install: o.Install, Notice: o.Notice}, o.DryRun)
	if err != nil {
		return err
	}
	t.includeDirs = files.IncludeDirs
	t.libDirs = files.LibDirs
	t.crossArgs = files.NvccArgs
	return nil
}
