package link

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/object"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
)

// Relocatable device code (rdc) can call into other files, and pays for that:
// ptxas drops setmaxnreg, and inlines less. A source compiled as a whole program
// does not pay, but nvcc is lax about what such a source takes from other files.
// This file advises on the first kind, and holds the second to its rules.

// wholeProgramArgs make an error of the warning that an extern __device__
// variable has become a second variable, private to this source.
func (p *part) wholeProgramArgs() []string {
	if !p.tools.hasOption("--diag-error") {
		return nil
	}
	return []string{"--diag-error=20044"}
}

// checkWholeProgram returns the check for calls out of a source's PTX. ptxas
// refuses them, but PTX with no cubin meets ptxas only on the user's machine.
func (p *part) checkWholeProgram(file string) func(string) error {
	if !slices.ContainsFunc(p.arch, func(t fatbin.Target) bool { return !t.Cubin }) {
		return nil
	}
	return func(string) error {
		_, symbols, err := p.readDeviceSymbols(file)
		if err == nil && len(symbols.Imports) > 0 {
			return errors.New(explainOtherFile(demangle.Filter(symbols.Imports[0])))
		}
		return err
	}
}

func (u *unit) readDeviceSymbols(file string) (object.Object, object.DeviceSymbols, error) {
	objects, err := u.readObjects([]string{file})
	if err != nil {
		return object.Object{}, object.DeviceSymbols{}, err
	}
	symbols, err := object.ReadDeviceSymbols(u.resolve(file), objects[0])
	return objects[0], symbols, err
}

func explainWholeProgram(output string) string {
	name := capture(`Unresolved extern function '(.+)'|error.*: extern declaration of the entity (.+) is treated as a static definition`, output)
	if name != "" {
		return explainOtherFile(demangle.Filter(name))
	}
	if strings.Contains(output, "requires separate compilation mode") {
		return "a kernel that launches another needs relocatable device code; set rdc = true for this source"
	}
	return ""
}

func explainOtherFile(name string) string {
	return fmt.Sprintf("%s is not defined in this source, and with rdc = false device code cannot reach another file; "+
		"define it here, or set rdc = true for both files", name)
}

var performanceLoss = regexp.MustCompile(`Potential Performance Loss: *(.*?)\.?\s*(?:\n|$)`)

// adviseOnLosses returns a function that repeats what ptxas says it gave up, each kind once, with a remedy.
func (u *unit) adviseOnLosses(place string, relocatable bool) func(output string) []string {
	return func(output string) (advice []string) {
		seen := map[string]bool{}
		for _, m := range performanceLoss.FindAllStringSubmatch(output, -1) {
			kind, _, _ := strings.Cut(m[1], " in the function ")
			if !seen[kind] {
				advice = append(advice, fmt.Sprintf("%s: ptxas reports a performance loss: %s; %s", place, m[1], u.remedyOfLoss(kind, relocatable)))
			}
			seen[kind] = true
		}
		return advice
	}
}

func (u *unit) remedyOfLoss(loss string, relocatable bool) string {
	switch {
	case u.project.Debug:
		return "this is a debug build, so time the ordinary one"
	case strings.Contains(loss, "register count") || strings.Contains(loss, "register requirement"):
		return "give the kernel __launch_bounds__, with a number of blocks that fits the registers it asks for"
	case relocatable:
		return "set rdc = false for the library, or for this source in a [[library.group]]"
	}
	return "plain nvcc reports it too, so change the kernel: make its callees __forceinline__, and avoid what the message names"
}

// A survey is a file that says whether a library's sources need each other's device code.
type survey struct{ library, file string }

const standAlone = "no source needs another's device code\n"

// addSurvey plans the survey of a library whose RDC nobody has chosen.
func (u *unit) addSurvey(parts []*part) {
	undecided := func(p *part) bool { return p.group.RDC == nil && len(p.device) > 0 }
	if !slices.ContainsFunc(parts, undecided) || u.LTO || u.project.Debug || len(u.Objects) > 0 {
		return
	}
	// Other device code may call ours, as cuFFT does with callbacks.
	var others deviceLink
	u.addStaticLibs(&others)
	if len(others.inputs)+len(u.DeviceLinkFlags) > 0 {
		return
	}
	file := u.dir + "/rdc.survey"
	compiled := u.compiled
	u.surveys = append(u.surveys, survey{u.Name, file})
	u.add(steps.Step{
		Label: "survey the device code of " + u.Name, Inputs: u.compiled, Outputs: []string{file},
		Key: fmt.Sprint(u.SharedCudart),
		Func: func(context.Context) error {
			verdict := ""
			if u.standsAlone(compiled) {
				verdict = standAlone
			}
			return safefile.WriteFile(u.resolve(file), []byte(verdict), 0o644)
		},
	})
}

// standsAlone reports whether each compiled object is known to need no other's device code.
func (u *unit) standsAlone(compiled []string) bool {
	variables := map[string]bool{}
	templates := map[string]bool{}
	var undefined []string
	for _, file := range compiled {
		o, symbols, err := u.readDeviceSymbols(file)
		if err != nil || len(symbols.Imports) > 0 || u.mentionsRDC(file) {
			return false
		}
		for _, s := range o.Symbols {
			if s.Kernel && s.Weak {
				templates[s.Name] = true
			}
		}
		for _, name := range symbols.Variables {
			if variables[name] {
				return false // an inline variable, which the device link makes one
			}
			variables[name] = true
		}
		undefined = append(undefined, o.Undefined...)
	}
	// Without rdc, CUDA 13 keeps a kernel template's instance private: it can
	// neither be exported nor be launched from another file.
	if u.SharedCudart && len(templates) > 0 {
		return false
	}
	// The host may name another file's variable, as for cudaMemcpyToSymbol.
	return !slices.ContainsFunc(undefined, func(name string) bool { return variables[name] || templates[name] })
}

// needsRDC matches what leaves no trace in an object, yet fails or changes without rdc.
var needsRDC = regexp.MustCompile(`__CUDACC_RDC__|(?:extern|inline)\s+__(?:device|constant|managed)__[^;(){}]*[;={]|` +
	`__(?:device|constant|managed)__\s+(?:extern|inline)\b[^;(){}]*[;={]`)

// mentionsRDC reports whether the text of an object's source, or of a header outside the toolkit, asks for rdc.
func (u *unit) mentionsRDC(object string) bool {
	listing, _ := os.ReadFile(u.resolve(object + ".d"))
	return slices.ContainsFunc(steps.ParseDepfile(string(listing)), func(file string) bool {
		if strings.HasPrefix(file, "/usr/include/") || u.tools.cuda != nil && strings.HasPrefix(file, u.tools.cuda.Root) {
			return false
		}
		text, _ := os.ReadFile(u.resolve(file))
		return needsRDC.Match(text)
	})
}

// adviseWholeProgram names the libraries for which rdc = false would do, each once in a build folder's life.
func (p *Plan) adviseWholeProgram() []string {
	var libraries []string
	for _, s := range p.surveys {
		verdict, _ := os.ReadFile(p.resolve(s.file))
		said := p.resolve(s.file + ".said")
		if _, err := os.Stat(said); err != nil && string(verdict) == standAlone {
			libraries = append(libraries, s.library)
			os.WriteFile(said, nil, 0o666) // at worst it is said again
		}
	}
	if libraries == nil {
		return nil
	}
	return []string{fmt.Sprintf("no source of %s needs another's device code, so rdc = false would do, and give the same machine code as plain nvcc",
		strings.Join(libraries, " or "))}
}
