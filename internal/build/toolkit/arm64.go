package toolkit

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
)

// nvcc builds for the processor of its host compiler. It then needs only a runtime for that
// processor, since the headers are the same for all (compared for 12.9). A toolkit with NVIDIA's
// cross packages has one. For any other it comes from NVIDIA's aarch64 wheel of the same release.

// CrossFiles are what a build for another processor takes from a toolkit.
type CrossFiles struct {
	IncludeDirs, LibDirs []string
	// NvccArgs lead nvcc to them.
	NvccArgs []string
}

// Arm64 returns the files with which the toolkit builds for arm64 on another machine. If the
// runtime is missing, it is installed into the user's cache, as o.Install allows. With
// dryRun, its folder is named whether or not it is there.
func (t *Toolkit) Arm64(ctx context.Context, o Options, dryRun bool) (CrossFiles, error) {
	for _, target := range []string{"sbsa-linux", "aarch64-linux"} {
		dir := filepath.Join(t.Root, "targets", target)
		if exists(filepath.Join(dir, "lib", "libcudadevrt.a")) {
			return CrossFiles{
				IncludeDirs: withChild(filepath.Join(dir, "include"), "cccl"),
				LibDirs:     withChild(filepath.Join(dir, "lib"), "stubs"),
				NvccArgs:    []string{"--target-directory=" + target},
			}, nil
		}
	}
	libraries, err := arm64Runtime(ctx, releaseOf(t.Version), o, dryRun)
	if err != nil {
		return CrossFiles{}, fmt.Errorf("CUDA %s (%s) has no runtime for arm64, and %w", t.Version, t.Root, err)
	}
	// The device link searches this folder before the toolkit's own, which is for this machine.
	files := CrossFiles{IncludeDirs: t.IncludeDirs(), LibDirs: []string{libraries}, NvccArgs: []string{"-L" + libraries}}
	if own := machine + "-linux"; exists(filepath.Join(t.Root, "targets", own)) {
		files.NvccArgs = append(files.NvccArgs, "--target-directory="+own)
		return files, nil
	}
	for _, dir := range files.IncludeDirs {
		if dir != "/usr/include" {
			files.NvccArgs = append(files.NvccArgs, "-isystem="+dir)
		}
	}
	return files, nil
}

func withChild(dir, child string) []string {
	if exists(filepath.Join(dir, child)) {
		return []string{dir, filepath.Join(dir, child)}
	}
	return []string{dir}
}

// arm64Runtime returns the folder of the user's cache that holds the runtime's libraries.
func arm64Runtime(ctx context.Context, version string, o Options, dryRun bool) (string, error) {
	prefix, err := cachePrefix(version)
	if err != nil {
		return "", err
	}
	prefix = filepath.Join(filepath.Dir(prefix), "runtime-"+version+"-arm64")
	libraries := filepath.Join(prefix, "lib")
	if exists(libraries) || dryRun {
		return libraries, nil
	}
	if !o.Install {
		return "", errors.New("none is in cuthin's cache; " + crossPackages)
	}
	unlock, err := steps.Lock(ctx, prefix+".lock", o.Notice)
	if err != nil {
		return "", err
	}
	defer unlock()
	if exists(libraries) {
		return libraries, nil
	}
	if o.Notice != nil {
		o.Notice(fmt.Sprintf("installing the arm64 runtime of CUDA %s into %s from NVIDIA's wheel (about 10 MB, once)", version, prefix))
		o.Notice(licenceNotice)
	}
	return libraries, installArm64Runtime(ctx, prefix, version)
}

const crossPackages = "install NVIDIA's cuda-cross-sbsa package into the toolkit"

func installArm64Runtime(ctx context.Context, prefix, version string) error {
	folder, err := safefile.NewFolder(prefix)
	if err != nil {
		return err
	}
	defer folder.Close()
	project := "nvidia-cuda-runtime"
	if major, _, _ := strings.Cut(version, "."); major == "11" || major == "12" {
		project += "-cu" + major
	}
	if err := installForArm64(ctx, folder.Temp, project+"=="+version+".*"); err != nil {
		return err
	}

	// A wheel holds no links, so it lacks the name that -lcudart asks for.
	shared, _ := filepath.Glob(filepath.Join(globEscaper.Replace(folder.Temp), "nvidia", "*", "lib", "libcudart.so.*"))
	if len(shared) != 1 || !exists(filepath.Join(filepath.Dir(shared[0]), "libcudadevrt.a")) {
		return fmt.Errorf("the wheel of %s %s lacks the static libraries; use CUDA %s, or %s", project, version, Pinned, crossPackages)
	}
	dir := filepath.Dir(shared[0])
	if err := steps.LinkFile(shared[0], filepath.Join(dir, "libcudart.so")); err != nil {
		return err
	}
	if err := os.Rename(dir, filepath.Join(folder.Temp, "lib")); err != nil {
		return err
	}
	return folder.Publish()
}

var globEscaper = strings.NewReplacer(`*`, `\*`, `?`, `\?`, `[`, `\[`, `\`, `\\`)

// installForArm64 is [UnpackWheels] for one wheel of that processor.
func installForArm64(ctx context.Context, dir, requirement string) error {
	python, err := findPython()
	if err != nil {
		return fmt.Errorf("there is %w; install python3, or %s", err, crossPackages)
	}
	scratch, err := os.MkdirTemp("", "cuthin-pip-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	installer, err := pipInstall(ctx, python, scratch)
	if err != nil {
		return err
	}
	platform := []string{"--platform=manylinux2014_aarch64", "--platform=manylinux_2_28_aarch64"}
	if slices.Contains(installer, "--python") { // it is uv
		platform = []string{"--python-platform=aarch64-manylinux_2_28"}
	}
	what := []string{"--quiet", "--no-deps", "--only-binary=:all:", "--target", dir, requirement}
	err = runPython(ctx, slices.Concat(installer, platform, what)...)
	if failure, ok := errors.AsType[*steps.Failure](err); ok {
		failure.Label = "installing one failed"
		failure.Cause = "check the network and pip's index, or " + crossPackages
	}
	return err
}
