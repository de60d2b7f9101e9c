package testkit

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A requirement says which programs of some names the tests can use.
type requirement struct {
	names   string // without a target before them, as in aarch64-linux-gnu-gcc, or a release after, as in clang-19
	flavour string // what the program calls itself when it is asked for its version
	oldest  string
	flag    string // that asks; the default is --version
}

// requirements holds every tool whose version or maker matters to a test. Any version of another will do.
var requirements = []requirement{
	{names: "clang clang++ clang-offload-bundler", flavour: "version", oldest: "19"},
	{names: "ld.lld lld-link", flavour: "LLD", oldest: "19"},
	{names: "llvm-*", flavour: "LLVM", oldest: "19"},
	{names: "gcc g++", flavour: "Free Software Foundation", oldest: "10"},
	{names: "ar as dlltool ld ld.bfd ld.gold nm objcopy objdump readelf strip", flavour: "GNU", oldest: "2.38"},
	{names: "mold", flavour: "mold", oldest: "1.10"},
	{names: "eu-*", flavour: "elfutils", oldest: "0.186"},
	{names: "patchelf", flavour: "patchelf", oldest: "0.14"},
	{names: "gdb", flavour: "GNU gdb", oldest: "10"},
	{names: "cmake", flavour: "cmake", oldest: "3.25"},
	{names: "make", flavour: "GNU Make", oldest: "4"},
	{names: "ccache", flavour: "ccache", oldest: "4"},
	{names: "git", flavour: "git", oldest: "2.28"},
	{names: "python3", flavour: "Python", oldest: "3.9"},
	{names: "cp sha256sum sort stat truncate", flavour: "coreutils", oldest: "0"},
	{names: "tar", flavour: "GNU tar", oldest: "1.30"},
	{names: "time", flavour: "GNU", oldest: "0"},
	{names: "zstd", flavour: "Collet", oldest: "1.4"},
	{names: "prlimit unshare", flavour: "util-linux", oldest: "2.36"},
	{names: "strace", flavour: "strace", oldest: "5.10"},
	{names: "openssl", flavour: "OpenSSL", oldest: "3", flag: "version"},
	{names: "osslsigncode", flavour: "osslsigncode", oldest: "2.5"},
	{names: "qemu-*", flavour: "qemu", oldest: "7"},
	{names: "wine wine64", flavour: "wine", oldest: "8"},
	{names: "skopeo", flavour: "skopeo", oldest: "1.9"},
	{names: "umoci", flavour: "umoci", oldest: "0.4.7"},
	{names: "podman", flavour: "podman", oldest: "4.3"},
	{names: "containerd ctr", flavour: "containerd", oldest: "1.6"},
	{names: "redis-server", flavour: "Redis", oldest: "6"},
	{names: "chromium chromium-browser google-chrome", flavour: "Chrom", oldest: "112"},
	{names: "bash", flavour: "GNU bash", oldest: "4.4"},
	{names: "zsh", flavour: "zsh", oldest: "5.8"},
	{names: "fish", flavour: "fish", oldest: "3.4"},
	{names: "tmux", flavour: "tmux", oldest: "3", flag: "-V"},
}

var (
	targetOrRelease = regexp.MustCompile(`^\w+-(linux-gnu|w64-mingw32)-|-\d+$`)
	// MinGW's gcc calls itself "(GCC) 12-win32".
	versionNumber = regexp.MustCompile(`\d+(\.\d+)+|\b\d+-(win32|posix)`)
	digits        = regexp.MustCompile(`^\d+`)

	objections sync.Map // by a program's path
)

// find returns the first of the named programs that is on PATH and meets its requirement, or else what is lacking.
func find(names ...string) (path, lack string) {
	lack = strings.Join(names, " or ")
	for _, name := range names {
		path, err := exec.LookPath(name)
		if err != nil {
			continue
		}
		why := objection(path)
		if why == "" {
			return path, ""
		}
		lack += " (" + why + ")"
	}
	return "", lack
}

// objection says why the tests cannot use the program at path, or returns "".
func objection(path string) string {
	ask, _ := objections.LoadOrStore(path, sync.OnceValue(func() string {
		name := targetOrRelease.ReplaceAllString(filepath.Base(path), "")
		for _, r := range requirements {
			if r.covers(name) {
				return r.judge(path, r.versionText(name, path))
			}
		}
		return ""
	}))
	return ask.(func() string)()
}

func (r requirement) covers(name string) bool {
	return slices.ContainsFunc(strings.Fields(r.names), func(pattern string) bool {
		matches, _ := filepath.Match(pattern, name)
		return matches
	})
}

// versionText returns what a program says of itself, which is nothing if it cannot run.
func (r requirement) versionText(name, path string) string {
	// These two have no such flag. They are llvm-ar under other names.
	if name == "llvm-dlltool" || name == "llvm-lib" {
		target, _ := filepath.EvalSymlinks(path)
		path = filepath.Join(filepath.Dir(target), "llvm-ar")
	}
	cmd := exec.Command(path, "--version")
	if r.flag != "" {
		cmd.Args[1] = r.flag
	}
	cmd.Env = append(slices.Clone(startEnv), "LC_ALL=C")
	text, _ := cmd.Output()
	return string(text)
}

func (r requirement) judge(path, text string) string {
	if !strings.Contains(text, r.flavour) {
		return fmt.Sprintf("%s does not say %q when asked for its version", path, r.flavour)
	}
	version := versionNumber.FindString(text)
	if slices.Compare(numbers(version), numbers(r.oldest)) < 0 {
		return fmt.Sprintf("%s is version %s, and the tests need %s", path, version, r.oldest)
	}
	return ""
}

func numbers(version string) (parts []int) {
	for part := range strings.SplitSeq(version, ".") {
		n, _ := strconv.Atoi(digits.FindString(part))
		parts = append(parts, n)
	}
	return parts
}
