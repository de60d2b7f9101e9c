package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/build/toolkit"
)

// ToolchainOptions choose the tools. The zero value takes what this machine has.
type ToolchainOptions struct {
	// Target is "linux", "linux-arm64" or "windows". The default is this machine's system.
	Target string
	// CUDA is the toolkit's release, such as "13.1" or "13". The default is the first
	// toolkit of CUDA_HOME, CUDA_PATH, PATH, the active conda environment, the
	// usual folders and the user's cache.
	CUDA string
	// HostCompiler is the C++ compiler on Linux. The default is the first of
	// CUDAHOSTCXX, NVCC_CCBIN, CXX, g++, clang++ and c++. If that comes to g++,
	// nvcc chooses its own for the CUDA sources.
	HostCompiler string
	// Linker is "bfd", "gold", "lld" or "mold". The default is the host
	// compiler's own. On Windows "lld" is lld-link, and the rest are link.exe.
	Linker string
	// Install lets a missing toolkit be installed into the user's cache, with
	// micromamba, mamba or conda.
	Install bool
	// DryRun gives a tool that is missing its usual name, so that a plan can be
	// shown on any machine. Such a plan cannot be run.
	DryRun bool
	// Notice, if set, is told of an installation.
	Notice func(string)
}

// A Toolchain is the set of programs that build for one system.
type Toolchain struct {
	windows     bool
	cuda        *toolkit.Toolkit // nil in a dry run that has none
	nvcc        string
	host        string   // the C++ compiler
	hostVersion string   // the first line of its --version
	nvccChooses bool     // nvcc is not told of host
	linker      string   // the program, if one was chosen
	linkerFlags []string // that make the host compiler use it
	linkerLists bool     // whether it has --dependency-file
	gold        bool
	cross       bool     // the host compiler builds for arm64, and this machine is another
	crossArgs   []string // that nvcc then needs
	includeDirs []string
	libDirs     []string
	dryRun      bool
}

// FindToolchain finds the tools. It needs no GPU and no driver.
func FindToolchain(ctx context.Context, o ToolchainOptions) (*Toolchain, error) {
	target := cmp.Or(o.Target, runtime.GOOS)
	if o.Target == "" && target != "windows" {
		target = "linux"
	}
	if target == Arm64 {
		target = "linux"
	}
	switch {
	case target != "linux" && target != "windows":
		return nil, fmt.Errorf("cannot build for %q; the targets are linux, linux-arm64 and windows", target)
	case target != runtime.GOOS && !o.DryRun:
		return nil, fmt.Errorf("nvcc cannot build for %s on %s; build there, or see the commands in a dry run", target, runtime.GOOS)
	case !slices.Contains([]string{"", "bfd", "gold", "lld", "mold"}, o.Linker):
		return nil, fmt.Errorf("there is no linker %q; choose bfd, gold, lld or mold", o.Linker)
	}
	t := nominalToolchain(target == "windows", o)
	if target != runtime.GOOS {
		return t, nil
	}

	// The host's tools come first: nobody wants to learn that g++ is missing after a download.
	findHost := t.findLinuxHost
	if t.windows {
		findHost = t.findWindowsHost
	}
	if err := findHost(ctx, o); err != nil && !o.DryRun {
		return nil, err
	}
	cuda, err := toolkit.Find(ctx, toolkit.Options{Version: o.CUDA, Install: o.Install && !o.DryRun, Notice: o.Notice})
	if errors.Is(err, toolkit.ErrNone) && o.DryRun {
		return t, nil
	} else if err != nil {
		return nil, err
	}
	t.cuda, t.nvcc, t.includeDirs, t.libDirs = cuda, cuda.Tool("nvcc"), cuda.IncludeDirs(), cuda.LibDirs()
	if t.cross {
		if err := t.useArm64Runtime(ctx, o); err != nil {
			return nil, err
		}
	}
	// A distribution's toolkit lies where the host compiler looks anyway, and
	// naming /usr/include breaks the C++ library's #include_next.
	t.includeDirs = slices.DeleteFunc(t.includeDirs, func(dir string) bool { return dir == "/usr/include" })
	return t, nil
}

// nominalToolchain has every tool under its usual name.
func nominalToolchain(windows bool, o ToolchainOptions) *Toolchain {
	if windows {
		t := &Toolchain{windows: true, nvcc: "nvcc", host: "cl", linker: "link.exe", libDirs: []string{`%CUDA_PATH%\lib\x64`}, dryRun: o.DryRun}
		if o.Linker == "lld" {
			t.linker = "lld-link"
		}
		return t
	}
	t := &Toolchain{nvcc: "nvcc", host: cmp.Or(o.HostCompiler, "g++"), gold: o.Linker == "gold", dryRun: o.DryRun,
		includeDirs: []string{"/usr/local/cuda/include"}, libDirs: []string{"/usr/local/cuda/lib64"}}
	if o.Target == Arm64 && runtime.GOARCH != "arm64" {
		t.cross = true
		t.host = cmp.Or(o.HostCompiler, arm64Prefix+"g++")
	}
	if o.Linker != "" {
		t.linkerFlags = []string{"-fuse-ld=" + o.Linker}
	}
	return t
}

func (t *Toolchain) findLinuxHost(ctx context.Context, o ToolchainOptions) error {
	name, source := o.HostCompiler, "host_compiler"
	for _, variable := range []string{"CUDAHOSTCXX", "NVCC_CCBIN", "CXX"} {
		if name == "" {
			name, source = os.Getenv(variable), variable
		}
	}
	host := lookPath(name)
	if t.cross {
		var err error
		if host, err = findCrossCompiler(ctx, name, source); err != nil {
			return err
		}
	} else if name == "" {
		host = lookPath("g++", "clang++", "c++")
		if host == "" {
			return errors.New("no C++ compiler was found (g++, clang++ or c++ on PATH); install one, as in apt install g++, or set host_compiler")
		}
	} else if host == "" {
		return fmt.Errorf("%s is %q, which is not a program here; name one C++ compiler, with no arguments", source, name)
	}
	out, err := exec.CommandContext(ctx, host, "--version").Output()
	if err != nil {
		return fmt.Errorf("the host compiler %s does not work: %w; set host_compiler to one that does", host, err)
	}
	// nvcc's own choice is the same gcc, unless a distribution has given it an older one that it supports.
	t.host, t.nvccChooses = host, name == "" && host == lookPath("g++") && lookPath("gcc") != ""
	t.hostVersion, _, _ = strings.Cut(string(out), "\n")
	t.cross = t.cross || isCross(ctx, host)
	if err := t.findLinker(o.Linker); err != nil {
		return err
	}
	help, _ := exec.CommandContext(ctx, host, append(slices.Clone(t.linkerFlags), "-Wl,--help")...).Output()
	t.linkerLists = strings.Contains(string(help), "--dependency-file")
	return nil
}

// findLinker finds ld, or the ld.NAME that the user asked for.
func (t *Toolchain) findLinker(name string) error {
	if name == "" {
		t.linker = lookPath("ld")
		return nil
	}
	t.linker = lookPath("ld." + name)
	if t.linker != "" {
		if t.cross && (name == "lld" || name == "mold") {
			// These link for every processor, but a cross compiler looks only for names with its own prefix.
			t.linkerFlags = append(t.linkerFlags, "-B"+filepath.Dir(t.linker))
		}
		return nil
	}
	// Debian has only ld.lld-19 on PATH, but the plain name beside the real file.
	real, _ := filepath.EvalSymlinks(lookVersioned("ld." + name))
	t.linker = filepath.Join(filepath.Dir(real), "ld."+name)
	if real == "." || lookPath(t.linker) == "" {
		return fmt.Errorf("the linker ld.%s is not on PATH; install it, or remove the linker key", name)
	}
	t.linkerFlags = append(t.linkerFlags, "-B"+filepath.Dir(real))
	return nil
}

func (t *Toolchain) findWindowsHost(context.Context, ToolchainOptions) error {
	host := lookPath("cl")
	if host == "" {
		return errors.New("cl.exe is not on PATH; build in Visual Studio's x64 Native Tools prompt")
	}
	// Git for Windows has an unrelated link.exe, often earlier on PATH.
	linker := lookPath(filepath.Join(filepath.Dir(host), t.linker), t.linker)
	if linker == "" {
		return fmt.Errorf("%s is not beside cl.exe or on PATH; install it, or change the linker key", t.linker)
	}
	t.host, t.linker = host, linker
	return nil
}

// lookPath returns the absolute path of the first of the programs that exists, or "".
func lookPath(names ...string) string {
	for _, name := range names {
		if path, err := exec.LookPath(name); err == nil {
			path, _ = filepath.Abs(path)
			return path
		}
	}
	return ""
}

// lookVersioned finds name-19 and the like on PATH.
func lookVersioned(name string) string {
	for _, dir := range filepath.SplitList(os.Getenv("PATH")) {
		found, _ := filepath.Glob(filepath.Join(dir, name+"-[0-9]*"))
		if len(found) > 0 {
			return found[len(found)-1]
		}
	}
	return ""
}

// target returns "linux" or "windows".
func (t *Toolchain) target() string {
	if t.windows {
		return "windows"
	}
	return "linux"
}

// HostCompiler returns the path of the C++ compiler.
func (t *Toolchain) HostCompiler() string { return t.host }

// CUDAVersion returns the toolkit's version, such as "12.9.86", or "" in a dry
// run that has no toolkit.
func (t *Toolchain) CUDAVersion() string {
	if t.cuda == nil {
		return ""
	}
	return t.cuda.Version
}

// GPUs returns the GPUs that the toolkit builds for, oldest first, or nil in a
// dry run that has no toolkit.
func (t *Toolchain) GPUs() []fatbin.Arch {
	if t.cuda == nil {
		return nil
	}
	return t.cuda.GPUs()
}

func (t *Toolchain) hasOption(name string) bool { return t.cuda == nil || t.cuda.HasOption(name) }

func (t *Toolchain) clang() bool { return strings.Contains(cmp.Or(t.hostVersion, t.host), "clang") }

// toolVariables change what the compilers and linkers make.
var toolVariables = []string{
	"NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFE_FLAGS", "PTXAS_FLAGS", "CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH",
	"LIBRARY_PATH", "LD_RUN_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX", "SOURCE_DATE_EPOCH", "INCLUDE", "LIB", "CL", "_CL_", "LINK", "_LINK_",
}

// identity changes whenever the same command might give another result.
func (t *Toolchain) identity() string {
	id := t.hostVersion + "\n" + steps.Identity(t.host)
	if t.cuda != nil {
		id += t.cuda.Identity()
	}
	for _, name := range toolVariables {
		id += name + "=" + os.Getenv(name) + "\n"
	}
	return id
}

// checkArchs refuses what the toolkit cannot build before anything is compiled.
func (t *Toolchain) checkArchs(list fatbin.List) (err error) {
	for i := 0; t.cuda != nil && err == nil && i < len(list); i++ {
		err = t.cuda.CheckArch(list[i].Arch)
	}
	return err
}
