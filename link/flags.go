package link

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/kballard/go-shellquote"

	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
)

// Flags come from outside a project's description: from the environment, or
// from pkg-config. They go after cuthin's defaults and before a library's own.
type Flags struct {
	CPP          []string // for every source, as gcc spells them
	C, CXX, CUDA []string // each for the sources of one language
	LD           []string // for the host's link
}

// EnvironmentFlags reads CPPFLAGS, CFLAGS, CXXFLAGS, CUDAFLAGS and LDFLAGS.
func EnvironmentFlags() (f Flags, err error) {
	for _, v := range []struct {
		name  string
		words *[]string
	}{{"CPPFLAGS", &f.CPP}, {"CFLAGS", &f.C}, {"CXXFLAGS", &f.CXX}, {"CUDAFLAGS", &f.CUDA}, {"LDFLAGS", &f.LD}} {
		value := os.Getenv(v.name)
		if runtime.GOOS == "windows" {
			value = strings.ReplaceAll(value, `\`, `\\`) // there it parts folders
		}
		*v.words, err = shellquote.Split(value)
		if err != nil {
			return Flags{}, fmt.Errorf("%s cannot be split into words as a shell would (%w); close its quotes", v.name, err)
		}
		*v.words = slices.DeleteFunc(*v.words, func(word string) bool { return word == "" })
	}
	return f, checkFlags("CUDAFLAGS", f.CUDA)
}

// withOutsideFlags returns the library with the project's Flags, and its packages', among its own.
func (p *Plan) withOutsideFlags(l Library) Library {
	outside := p.project.Flags
	own := l
	l.Defines, l.CFlags, l.CXXFlags, l.NvccFlags = nil, nil, nil, nil
	l.IncludeDirs = slices.Clone(l.IncludeDirs)

	p.addPreprocessorFlags(&l, p.compatible(own, slices.Concat(l.Packages.CPP, outside.CPP)))
	replaced := func(define string) bool {
		return slices.ContainsFunc(own.Defines, func(d string) bool { return macroName(d) == macroName(define) })
	}
	l.Defines = append(slices.DeleteFunc(l.Defines, replaced), own.Defines...)
	l.CFlags = slices.Concat(l.CFlags, p.compatible(own, outside.C), own.CFlags)
	l.CXXFlags = slices.Concat(l.CXXFlags, p.compatible(own, outside.CXX), own.CXXFlags)
	l.NvccFlags = slices.Concat(l.NvccFlags, p.outsideCUDAFlags(own), own.NvccFlags)
	if p.tools.windows {
		l.LinkFlags = slices.Concat(outside.LD, l.Packages.LD, l.LinkFlags)
	}
	return l
}

// outsideCUDAFlags returns CUDAFLAGS. As in CMake, the device link gets them too.
func (p *Plan) outsideCUDAFlags(l Library) []string {
	return p.escapeDefines(p.compatible(l, p.project.Flags.CUDA))
}

var (
	cxxStandardFlag = regexp.MustCompile(`^--?std=((?:c|gnu)\+\+\w+)$`)
	// notPIC matches what would undo -fPIC, with which every source is compiled.
	notPIC  = regexp.MustCompile(`^-f((no-)?(pie|PIE)|no-(pic|PIC))$`)
	hostLTO = regexp.MustCompile(`^-flto(=|$)`)
	// forSpeed matches what a debug build must do without. _FORTIFY_SOURCE works only with -O.
	forSpeed = regexp.MustCompile(`^[-/]O([0-3sz]|fast)?$|^(-Wp,)?-D_FORTIFY_SOURCE\b`)
)

// compatible mends or leaves out the flags that go against the library's settings, or a debug build.
func (p *Plan) compatible(l Library, flags []string) (kept []string) {
	for i, flag := range flags {
		switch {
		case isForwarded(flags, i):
		case hostLTO.MatchString(flag) && !p.tools.clang():
			kept = append(kept, "-ffat-lto-objects") // else the objects have no symbols for exports to match
		case notPIC.MatchString(flag),
			l.Std != "" && cxxStandardFlag.MatchString(flag),
			p.project.Debug && forSpeed.MatchString(flag),
			(p.project.Debug || l.Asserts) && (flag == "-DNDEBUG" || flag == "-DNDEBUG=1"):
			continue
		}
		kept = append(kept, flag)
	}
	return kept
}

// isForwarded reports whether flag i is the value of an option such as -Xptxas.
func isForwarded(flags []string, i int) bool {
	return i > 0 && forwardingOption.MatchString(flags[i-1])
}

var (
	forwardingOption = regexp.MustCompile(`^(-X\w+|--[a-z]+-options)$`)
	// pathOption matches the preprocessor's options whose value may be the next word.
	pathOption = regexp.MustCompile(`^-(D|U|I|isystem|iquote|idirafter|include|imacros)(.*)$`)
)

// addPreprocessorFlags gives flags that are meant for gcc to the sources of every language.
func (p *Plan) addPreprocessorFlags(l *Library, flags []string) {
	for i := 0; i < len(flags); i++ {
		words := []string{flags[i]}
		if m := pathOption.FindStringSubmatch(flags[i]); m != nil && m[2] != "" {
			words = []string{"-" + m[1], m[2]}
		} else if m != nil && i+1 < len(flags) {
			i++
			words = append(words, flags[i])
		}
		option, value := words[0], words[len(words)-1]
		standard := cxxStandardFlag.FindStringSubmatch(option)
		switch {
		case option == "-D":
			l.Defines = append(l.Defines, value)
			continue
		case option == "-I":
			l.IncludeDirs = append(l.IncludeDirs, value)
			continue
		case standard != nil:
			l.Std = cmp.Or(l.Std, standard[1])
			continue
		case option == "-include" && !strings.ContainsAny(value, ",`\"$\\"):
			// As the host's flag, it would be read again when nvcc compiles the preprocessed text.
			l.NvccFlags = append(l.NvccFlags, words...)
		default:
			for _, word := range words {
				l.NvccFlags = append(l.NvccFlags, "-Xcompiler", p.hostFlag(word))
			}
		}
		l.CFlags = append(l.CFlags, words...)
		l.CXXFlags = append(l.CXXFlags, words...)
	}
}

// hostFlag spells a word as the value of -Xcompiler, which nvcc pastes into a command for a shell.
func (p *Plan) hostFlag(word string) string {
	if p.tools.windows {
		return windowsHostFlag(word)
	}
	return nvccValue.Replace(steps.Quote(word))
}

// escapeDefines makes nvcc pass each -DNAME=VALUE on letter for letter.
func (p *Plan) escapeDefines(flags []string) []string {
	escape := posixDefine.Replace
	if p.tools.windows {
		escape = windowsDefine
	}
	escaped := slices.Clone(flags)
	for i, flag := range flags {
		if strings.HasPrefix(flag, "-D") && !isForwarded(flags, i) || i > 0 && flags[i-1] == "-D" {
			escaped[i] = escape(flag)
		}
	}
	return escaped
}

// outsideLinkFlags returns LDFLAGS. Distributions put -pie there, which would make a program of a library.
func (u *unit) outsideLinkFlags() []string {
	return slices.DeleteFunc(slices.Clone(u.project.Flags.LD), func(flag string) bool {
		return !u.Program && (flag == "-pie" || flag == "-no-pie")
	})
}

// allLinkFlags returns the flags of a link for Linux, wherever they come from.
func (u *unit) allLinkFlags() []string {
	return slices.Concat(u.outsideLinkFlags(), u.Packages.LD, u.LinkFlags)
}

// outsideRunPath returns the folders that LDFLAGS names for the run path, but for
// the one that conda adds unasked. That is a folder of the build machine.
func (u *unit) outsideRunPath() (folders []string) {
	words, _ := steps.FlagWords(u.project.Dir, u.project.Flags.LD)
	forLinking := steps.OptionValues(words, "-rpath-link")
	conda := os.Getenv("CONDA_PREFIX")
	for _, list := range steps.OptionValues(words, "-rpath", "--rpath", "-R") {
		for folder := range strings.SplitSeq(list, ":") {
			if !slices.Contains(forLinking, folder) && (conda == "" || !safefile.Within(folder, conda)) {
				folders = append(folders, folder)
			}
		}
	}
	return folders
}
