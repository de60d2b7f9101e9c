package link

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"

	"github.com/cuthin/cuthin/internal/build/object"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
)

// Patterns are matched here, not by the linker. So they mean the same to every
// linker on both systems, one that matches nothing is noticed, and "*" cannot
// leak the symbols with which two plugins would run each other's kernels.

type export struct {
	object.Symbol
	archived bool // only an archive's member defines it
}

var (
	// glue is what nvcc generates to register and launch kernels, and the copies that cuthin renames.
	glue = regexp.MustCompile(`^(__cudaRegisterLinkedBinary|__fatbinwrap|__nv_|hostRef\w+Array\w+Linkage$)|__device_stub_|\.cuthin\d+$`)
	// literals are what a Windows compiler generates for constants and imports.
	literals = regexp.MustCompile(`^(@feat\.|@comp\.|\?\?_[CR]|__(real|[xyz]mm)@|__imp_|__IMPORT_DESCRIPTOR_|__NULL_IMPORT_DESCRIPTOR|\x7f|\.refptr\.|\.weak\.|_CT|_TI)`)
)

// exportsStep returns the step that matches the export patterns, then writes
// what render makes of the symbols and of the size of all device code.
func (u *unit) exportsStep(outputs, deviceObject []string, render func([]export, int64) ([][]byte, error)) steps.Step {
	own := slices.Concat(u.compiled, u.Objects)
	inputs := slices.Concat(own, deviceObject, u.compared)
	if u.VersionScript != "" {
		inputs = append(inputs, argPath(u.VersionScript))
	}
	return steps.Step{
		Label: "list the exports of " + u.Name, Inputs: inputs, Outputs: outputs,
		Key: fmt.Sprintf("%q %q %t %t", u.Exports, u.VersionScript, u.SharedCudart, u.tools.gold),
		Func: func(context.Context) error {
			objects, err := u.readObjects(slices.Concat(own, deviceObject))
			if err != nil {
				return err
			}
			var size int64
			for _, o := range objects {
				for _, c := range o.Fatbins {
					size += c.Size
				}
			}
			exports, err := u.chooseExports(objects[:len(objects)-len(deviceObject)])
			if err != nil {
				return err
			}
			texts, err := render(exports, size)
			for i := 0; err == nil && i < len(outputs); i++ {
				err = safefile.WriteFile(u.resolve(outputs[i]), texts[i], 0o644)
			}
			return err
		},
	}
}

func (u *unit) chooseExports(objects []object.Object) ([]export, error) {
	if u.VersionScript != "" {
		return u.scriptExports(objects)
	}
	return matchExports(u.Exports, objects, u.SharedCudart)
}

func (u *unit) readObjects(paths []string) ([]object.Object, error) {
	var all []object.Object
	for _, path := range paths {
		objects, err := object.Read(u.resolve(path), path)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return all, nil
}

// definitions returns, by name, what the objects could export.
func definitions(objects []object.Object) []export {
	byName := map[string]export{}
	for _, o := range objects {
		for _, s := range o.Symbols {
			if glue.MatchString(s.Name) || o.COFF && literals.MatchString(s.Name) {
				continue
			}
			e := export{s, o.Member}
			if old, ok := byName[s.Name]; ok {
				e.archived, e.Hidden, e.Kernel = e.archived && old.archived, e.Hidden || old.Hidden, e.Kernel || old.Kernel
			}
			byName[s.Name] = e
		}
	}
	return slices.SortedFunc(maps.Values(byName), func(a, b export) int { return cmp.Compare(a.Name, b.Name) })
}

// matchExports returns, by name, the symbols that the patterns export.
func matchExports(patterns []string, objects []object.Object, kernels bool) ([]export, error) {
	defined := definitions(objects)
	cxx := make([]string, len(defined))
	for i, s := range defined {
		cxx[i] = cxxName(s.Name)
	}
	chosen := make([]bool, len(defined))
	for _, pattern := range patterns {
		matches := compilePattern(strings.TrimPrefix(pattern, "::")).MatchString
		forCXX := strings.Contains(pattern, "::") || !strings.ContainsAny(pattern, "*?")
		found, hint := false, ""
		for i, s := range defined {
			asCXX := cxx[i] != "" && matches(cxx[i])
			switch {
			case !matches(s.Name) && !(asCXX && forCXX):
				if asCXX && !s.Kernel && hint == "" {
					hint = fmt.Sprintf(`%s has C++ linkage: declare it extern "C", or write the pattern %q`, cxx[i], "::"+pattern)
				}
			case s.Hidden:
				hint = cmp.Or(cxx[i], s.Name) + " was compiled as hidden: remove -fvisibility=hidden or the attribute, since cuthin hides the rest itself"
			case s.Kernel && !kernels:
				hint = cmp.Or(cxx[i], s.Name) + ` is a kernel, which a caller can launch only through the same CUDA runtime: set cudart = "shared"`
			default:
				found, chosen[i] = true, true
			}
		}
		if !found && strings.HasPrefix(pattern, "PyInit_") && !strings.ContainsAny(pattern, "*?") {
			return nil, missingModule(pattern, hint, defined)
		} else if !found {
			return nil, fmt.Errorf("the export pattern %q matches nothing; %s", pattern, cmp.Or(hint, sample(defined, cxx)))
		}
	}
	var exports []export
	for i, s := range defined {
		if chosen[i] {
			exports = append(exports, s)
		}
	}
	return exports, nil
}

// missingModule is the error for a Python extension without its function. That
// pattern comes from the module's name, so nobody wrote it.
func missingModule(function, hint string, defined []export) error {
	other := slices.IndexFunc(defined, func(e export) bool { return strings.HasPrefix(e.Name, "PyInit_") })
	switch {
	case hint != "":
		hint = "declare it with PyMODINIT_FUNC"
	case other >= 0:
		hint = fmt.Sprintf("they define %s, so make the module's name there and the last part of python_module agree", defined[other].Name)
	default:
		hint = fmt.Sprintf("define it, as PYBIND11_MODULE(%s, m) does", strings.TrimPrefix(function, "PyInit_"))
	}
	return fmt.Errorf("the sources export no %s, which Python calls to import the module; %s", function, hint)
}

func compilePattern(pattern string) *regexp.Regexp {
	quoted := regexp.QuoteMeta(strings.ToValidUTF8(pattern, "?"))
	return regexp.MustCompile("^" + strings.NewReplacer(`\*`, ".*", `\?`, ".").Replace(quoted) + "$")
}

// sample names a few symbols that could be exported, the C ones first.
func sample(defined []export, cxx []string) string {
	var c, other []string
	for i, s := range defined {
		if s.Hidden {
			continue
		} else if cxx[i] == "" {
			c = append(c, s.Name)
		} else {
			other = append(other, cxx[i])
		}
	}
	names := append(c, other...)
	if len(names) == 0 {
		return "the library defines no global symbol"
	} else if len(names) > 8 {
		names = append(names[:8], "...")
	}
	return "correct or remove it. The library defines " + strings.Join(names, ", ")
}

// msvcQualified matches the start of a name that has no template, operator or back-reference.
var msvcQualified = regexp.MustCompile(`^\?(\?[01])?((?:[A-Za-z_]\w*@)+)@`)

// cxxName returns ns::f for a mangled name, with neither parameters nor
// template arguments, or "" for any other.
func cxxName(symbol string) string {
	m := msvcQualified.FindStringSubmatch(symbol)
	if m != nil {
		parts := strings.Split(strings.TrimSuffix(m[2], "@"), "@")
		if prefix, ok := map[string]string{"?0": "", "?1": "~"}[m[1]]; ok {
			parts = slices.Insert(parts, 0, prefix+parts[0])
		}
		slices.Reverse(parts)
		return strings.Join(parts, "::")
	}
	name, _ := demangle.ToString(symbol, demangle.NoParams, demangle.NoTemplateParams)
	// A class is of no use to a caller without these.
	for _, prefix := range []string{"vtable for ", "VTT for ", "typeinfo for ", "typeinfo name for "} {
		if class, ok := strings.CutPrefix(name, prefix); ok {
			return class + "::" + strings.TrimSuffix(prefix, " for ")
		}
	}
	for _, prefix := range []string{"non-virtual thunk to ", "virtual thunk to ", "guard variable for "} {
		name = strings.TrimPrefix(name, prefix)
	}
	return name
}
