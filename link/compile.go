package link

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/cuthin/cuthin/internal/build/steps"
)

// addCompiles plans one compile for each source, the slowest first as far as
// can be told: CUDA before the rest, then by size.
func (u *unit) addCompiles(parts []*part) {
	var compiles []steps.Step
	weight := map[string]int64{}
	for _, p := range parts {
		for _, source := range p.Sources {
			step := p.compile(source)
			compiles, u.compiled = append(compiles, step), append(u.compiled, step.Outputs[0])
			if info, err := os.Stat(u.resolve(source)); err == nil {
				weight[source] = info.Size()
			}
			if p.group.languageOf(source) == langCUDA {
				weight[source] += 1 << 40
			}
		}
	}
	slices.SortStableFunc(compiles, func(a, b steps.Step) int { return cmp.Compare(weight[b.Inputs[0]], weight[a.Inputs[0]]) })
	u.add(compiles...)
}

func (p *part) compile(source string) steps.Step {
	object := p.objectOf(source)
	step := steps.Step{
		Label: "compile " + source, Inputs: []string{source}, Outputs: []string{object}, Depfile: object + ".d",
		Key: p.identity, Launcher: p.project.Launcher, Explain: p.explainCompile,
	}
	// What only this build needs stays out of compile_commands.json, where clangd would stumble on it.
	private := []string{"-MD", "-MF", step.Depfile}
	var args []string
	lang := p.group.languageOf(source)
	switch {
	case lang == langCUDA:
		args, private = p.cudaArgs(), append(private, p.reproducibleArgs(source)...)
		if len(p.arch) > 1 && p.tools.hasOption("--threads") {
			step.ThreadsFlag = "--threads="
		}
		if p.mixed && !p.tools.windows {
			// Relocations then show which function launches which kernel.
			private = append(private, "-Xcompiler", "-ffunction-sections,-fdata-sections")
		} else if p.mayDropUnused() {
			private = append(private, "-Xcompiler", "-ffunction-sections")
		}
		step.Slow = sync.OnceValue(func() bool { return includesTemplates(p.resolve(source)) })
		step.Advise = p.adviseOnLosses(source, p.group.relocatable())
		if p.group.relocatable() {
			p.device = append(p.device, object)
		} else {
			private = append(private, p.wholeProgramArgs()...)
			step.Check = p.checkWholeProgram(object)
		}
	case p.tools.windows:
		args = p.windowsHostArgs(lang)
	default:
		args = p.linuxHostArgs(lang)
	}
	// Compilers go by the extension, and know only those in lower case.
	if lang != languageOf(source) || lang == langCUDA && path.Ext(source) != ".cu" {
		args = append(args, "-x", map[language]string{langCUDA: "cu", langCXX: "c++", langC: "c"}[lang])
	}
	fromVariables := strings.Fields(os.Getenv("NVCC_PREPEND_FLAGS") + " " + os.Getenv("NVCC_APPEND_FLAGS"))
	step.Discover = p.headers.Discover(slices.Concat(args, fromVariables, prefixed("-I", p.tools.includeDirs)))
	files := []string{"-c", source, "-o", object}
	step.Args = slices.Concat(args, private, p.inputArgs(source, lang), []string{"-o", object})
	p.compiling = append(p.compiling, compileCommand{p.project.Dir, source, object, slices.Concat(args, files)})
	return step
}

// templateLibrary matches the inclusion of a library whose headers take nvcc many seconds for each architecture.
var templateLibrary = regexp.MustCompile(`(?m)^\s*#\s*include\s*["<](cub|thrust|cutlass|cute|torch|ATen)/`)

func includesTemplates(source string) bool {
	text, _ := os.ReadFile(source) // the compiler says why it cannot be read
	return templateLibrary.Match(text)
}

// objectOf mirrors a source's path under the library's folder.
func (u *unit) objectOf(source string) string {
	if !filepath.IsLocal(source) {
		source = fmt.Sprintf("outside-%08x/%s", u.seed(source), path.Base(source))
	}
	return argPath(path.Join(u.dir, "objects", noCommas.Replace(source)) + u.objectExt())
}

// noCommas keeps an object's path whole in the options that nvcc builds from it.
var noCommas = strings.NewReplacer(",", "%2C", "%", "%25")

func (u *unit) objectExt() string {
	if u.tools.windows {
		return ".obj"
	}
	return ".o"
}

func (u *unit) seed(source string) uint32 {
	sum := sha256.Sum256([]byte(u.Name + "\x00" + source))
	return binary.BigEndian.Uint32(sum[:]) >> 1
}

func (p *part) cudaArgs() []string {
	args := p.nvccArgs(p.arch, p.LTO && p.group.relocatable())
	if p.group.relocatable() {
		args = append(args, "-rdc=true") // launchers know -rdc=true -c better than its short form, -dc
	}
	if p.project.Debug && !slices.Contains(p.NvccFlags, "-G") {
		args = append(args, "-G")
	}
	if !p.tools.windows {
		// From CUDA 13 kernels are hidden by default, and could not be exported.
		option := "--device-entity-has-hidden-visibility"
		if p.tools.hasOption(option) {
			args = append(args, option+"=false")
		}
		if !p.tools.clang() {
			args = append(args, "-Xcompiler", noUnique)
		}
	}
	defaults := p.defaults(p.NvccFlags, true)
	for i, arg := range defaults {
		defaults[i] = strings.Replace(arg, "-std=gnu++", "-std=c++", 1) // nvcc has no GNU dialects
	}
	return slices.Concat(args, defaults, p.nvccPreprocessorArgs(), p.NvccFlags)
}

// noUnique stops gcc from making GNU_UNIQUE symbols. A library that exports one can never be unloaded.
const noUnique = "-fno-gnu-unique"

// namesNDEBUG matches a define, or a flag such as -UNDEBUG.
var namesNDEBUG = regexp.MustCompile(`(^|[-/][DU]=?|-macro=)NDEBUG\b`)

// defaults returns the optimisation level, or -g, NDEBUG and the standard, unless flags has its own.
func (u *unit) defaults(flags []string, cxx bool) (args []string) {
	has := func(prefixes ...string) bool {
		return slices.ContainsFunc(flags, func(flag string) bool {
			return slices.ContainsFunc(prefixes, func(p string) bool { return strings.HasPrefix(flag, p) })
		})
	}
	if u.project.Debug {
		args = u.hostDebugArgs()
	} else if !has("-O", "--optimize", "/O") {
		args = append(args, "-O3")
	}
	decided := slices.ContainsFunc(slices.Concat(flags, u.Defines), namesNDEBUG.MatchString)
	if !u.project.Debug && !u.Asserts && !decided {
		args = append(args, "-DNDEBUG")
	}
	if cxx && u.Std != "" && !has("-std", "--std", "/std") {
		std := u.Std
		if u.tools.windows {
			std = strings.Replace(std, "gnu", "c", 1)
		}
		args = append(args, "-std="+std)
	}
	return args
}

// reproducibleArgs keep the folder, the clock and the process id out of an object.
func (u *unit) reproducibleArgs(source string) (args []string) {
	// sccache takes nvcc's command apart, and then cannot find the files that this option moves.
	if !slices.ContainsFunc(u.project.Launcher, isSccache) && u.tools.hasOption("--objdir-as-tempdir") {
		args = append(args, "--objdir-as-tempdir")
	}
	if !u.tools.windows && u.tools.hasOption("--frandom-seed") {
		args = append(args, fmt.Sprintf("--frandom-seed=%d", u.seed(source)))
	}
	if u.tools.cuda == nil || u.tools.cuda.RenamesSources() {
		args = append(args, "-Xcudafe", fmt.Sprintf("--orig_src_path_name=/cuthin/%08x.cu", u.seed(source)))
	}
	return args
}
