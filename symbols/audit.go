package symbols

import (
	"context"
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// A Finding is one problem, in one library or between several.
type Finding struct {
	Rule    Rule     `json:"rule"`
	Files   []string `json:"files"`
	Symbols []string `json:"symbols,omitempty"`
	Effect  string   `json:"effect"` // what will go wrong
	Remedy  string   `json:"remedy"`
}

// A Rule is a type of [Finding].
type Rule string

// The rules that [Examine] applies.
const (
	MissingDeviceLink  Rule = "missing_device_link" // a registration symbol is undefined
	UnlinkedCudart     Rule = "unlinked_cudart"     // the CUDA runtime is called but not linked
	Clash              Rule = "clash"               // two libraries export the same kernel or registration symbol
	SharedTemplate     Rule = "shared_template"     // two CUDA libraries export the same template or inline function
	LeakedKernel       Rule = "leaked_kernel"       // a kernel or its launch stub is exported
	LeakedRegistration Rule = "leaked_registration" // a registration symbol is exported
	MixedCudart        Rule = "mixed_cudart"        // the static and the shared runtime are both in use
	GNUUnique          Rule = "gnu_unique"          // an export keeps the library from being unloaded
	VersionNeeds       Rule = "version_needs"       // a symbol version is asked of a library that is not loaded, or that lacks it
	NeverUnregisters   Rule = "never_unregisters"   // a library that can be unloaded leaves its fatbins registered
)

// A Report is what [Examine] learned.
type Report struct {
	// Files are those that were read. A wheel stands for the libraries in it.
	Files []string `json:"files"`
	// Runtimes has an element for each of the files.
	Runtimes []Runtime `json:"runtimes"`
	// Findings come in the order of the rules, and then of the files.
	Findings []Finding `json:"findings"`
}

// Examine audits files that will share a process, and says which CUDA runtime
// each uses. A path is a shared library, a DLL, a program, an object, an archive,
// or a wheel or folder of such files.
func Examine(ctx context.Context, paths ...string) (*Report, error) {
	files, err := readAll(ctx, paths)
	if err != nil {
		return nil, err
	}
	report := &Report{Files: []string{}, Runtimes: []Runtime{}, Findings: append([]Finding{}, audit(files)...)}
	for _, l := range files {
		report.Files = append(report.Files, l.path)
		report.Runtimes = append(report.Runtimes, l.runtime())
	}
	return report, nil
}

func audit(files []*linkage) []Finding {
	a := auditor{files: files}
	a.each(a.missingDeviceLink)
	a.awaitedDeviceLinks()
	a.each(a.unlinkedCudart)
	a.clashes()
	a.sharedTemplates()
	a.each(a.leakedKernels)
	a.each(a.leakedRegistration)
	a.mixedCudart()
	a.each(a.gnuUnique)
	a.versionNeeds()
	a.neverUnregisters()
	return a.found
}

type auditor struct {
	files []*linkage
	found []Finding
}

// each applies a rule to the linked files.
func (a *auditor) each(rule func(*linkage)) {
	for _, l := range a.files {
		if l.form == linkedFile {
			rule(l)
		}
	}
}

// report adds a finding about one file, if there are any symbols to blame.
func (a *auditor) report(rule Rule, l *linkage, symbols []string, effect, remedy string) {
	if len(symbols) > 0 {
		a.found = append(a.found, Finding{rule, []string{l.path}, symbols, effect, remedy})
	}
}

const (
	hideRemedy = "Export only the API: link with -Wl,--version-script and a script that ends in \"local: *;\", or build with cuthin and list the exports."
	defRemedy  = "Export only the API: list it in a .def file instead of exporting every symbol."

	unlinkedClash  = "A link of these files either fails, or keeps one definition of each symbol. The code of the others then runs that one's kernels, with no error."
	unlinkedRemedy = "Unless the definitions are the same, make them static or give each library a namespace of its own."
)

// isRegistration reports whether a symbol is one by which an object compiled
// with -dc and the device link's output find each other.
func isRegistration(name string) bool {
	return strings.HasPrefix(name, "__cudaRegisterLinkedBinary") || strings.HasPrefix(name, "__fatbinwrap_")
}

func (l *linkage) imported(keep func(string) bool) []string {
	return slices.Sorted(slices.Values(slices.DeleteFunc(slices.Clone(l.undefined), func(name string) bool { return !keep(name) })))
}

func (a *auditor) missingDeviceLink(l *linkage) {
	const effect = "Loading fails with an undefined symbol."
	a.report(MissingDeviceLink, l, l.imported(func(name string) bool { return strings.HasPrefix(name, "__cudaRegisterLinkedBinary") }),
		effect+" Objects compiled with -dc or -rdc=true were never device-linked.",
		"Run nvcc -dlink on all of them, with the same architectures, and add its output to the link. A device link cannot span shared libraries.")
	a.report(MissingDeviceLink, l, l.imported(func(name string) bool { return strings.HasPrefix(name, "__fatbinwrap_") }),
		effect+" The device link saw objects that the host link left out.",
		"Give both links the same objects, put the device link's output before any archive, and add -lcudadevrt.")
}

// awaitedDeviceLinks finds the objects and archives whose device link is in none of the files.
func (a *auditor) awaitedDeviceLinks() {
	deviceLinked := map[string]bool{}
	for _, l := range a.files {
		for name := range l.defined {
			if isRegistration(name) {
				deviceLinked[name] = true
			}
		}
	}
	awaited := func(name string) bool {
		return strings.HasPrefix(name, "__cudaRegisterLinkedBinary") && !deviceLinked[name]
	}
	for _, l := range a.files {
		if l.form != linkedFile {
			a.report(MissingDeviceLink, l, l.imported(awaited),
				"This code was compiled with -dc or -rdc=true, and none of the files holds its device link. Linking it with the host's linker alone leaves these symbols undefined.",
				"Link with nvcc, or run nvcc -dlink on all such objects, with the same architectures, and add its output to the link or the archive.")
		}
	}
}

var runtimeCall = regexp.MustCompile(`^(?:__)?cuda[A-Z]`)

func (a *auditor) unlinkedCudart(l *linkage) {
	if l.sharedCudart() {
		return
	}
	// Other libraries have functions named so too. Those that this file needs may supply them.
	var needed []*linkage
	for _, other := range a.files {
		if slices.Contains(l.needed, other.soname) || slices.Contains(l.needed, filepath.Base(other.path)) {
			needed = append(needed, other)
		}
	}
	a.report(UnlinkedCudart, l, l.imported(func(name string) bool {
		return runtimeCall.MatchString(name) && !isRegistration(name) &&
			!slices.ContainsFunc(needed, func(other *linkage) bool { return other.exports[name].code })
	}),
		"The library calls the CUDA runtime but does not link it. It fails to load, unless something else has brought in a runtime, of whatever version.",
		"Link with -lcudart_static -ldl -lrt -lpthread, or with -lcudart. Add -Wl,-z,defs to catch this when linking.")
}

func (a *auditor) clashes() {
	a.duplicates(Clash, func(l *linkage, name string, _ binding) bool { return l.kernels[name] || isRegistration(name) },
		"With RTLD_GLOBAL, or when a program links them, the first library's symbols replace the others'. The others then run its kernels, with no error.")
}

// harmlessTemplate matches what is the same in every library: the standard
// library's templates, and the inline functions of CUDA's headers.
var harmlessTemplate = regexp.MustCompile(`^_ZZ?(?:N[KVRO]*)?(?:S[tabsiod]|9__gnu_cxx|4dim3|\d+cuda[A-Z])|^_Z(?:n[wa]|d[la])`)

// sharedTemplates finds the clash that remains when kernels are hidden, as they are by default from CUDA 13.
func (a *auditor) sharedTemplates() {
	a.duplicates(SharedTemplate, func(l *linkage, name string, b binding) bool {
		return l.deviceCode && b.code && b.weak && !l.kernels[name] && strings.HasPrefix(name, "_Z") && !harmlessTemplate.MatchString(name)
	}, "With RTLD_GLOBAL, or when a program links them, all use the first library's copy of these functions. Any that launches a kernel launches the first library's.")
}

// duplicates reports the selected exports that several files have, in a finding
// per set of files. Windows binds each import to one DLL, so DLLs never clash.
func (a *auditor) duplicates(rule Rule, selects func(*linkage, string, binding) bool, effect string) {
	owners, replaceable := map[string][]int{}, map[string]bool{}
	for i, l := range a.files {
		for name, b := range l.exports {
			// The objects of one project share templates as a matter of course.
			if !l.windows && !(l.form == objectFile && b.weak) && selects(l, name, b) {
				owners[name] = append(owners[name], i)
				replaceable[name] = replaceable[name] || b.replaceable
			}
		}
	}
	sets := map[string]*Finding{}
	for _, name := range slices.Sorted(maps.Keys(owners)) {
		if len(owners[name]) < 2 || !replaceable[name] {
			continue
		}
		key := fmt.Sprintf("%09d", owners[name])
		if sets[key] == nil {
			sets[key] = &Finding{Rule: rule, Effect: effect, Remedy: hideRemedy}
			for _, i := range owners[name] {
				sets[key].Files = append(sets[key].Files, a.files[i].path)
				if a.files[i].form != linkedFile {
					sets[key].Effect, sets[key].Remedy = unlinkedClash, unlinkedRemedy
				}
			}
		}
		sets[key].Symbols = append(sets[key].Symbols, name)
	}
	for _, key := range slices.Sorted(maps.Keys(sets)) {
		a.found = append(a.found, *sets[key])
	}
}

const windowsLeak = "These are nvcc's internals. They use up the 65,535 exports that a DLL can have, and a program that imports one breaks when it changes."

func (a *auditor) leakedKernels(l *linkage) {
	effect, remedy := "Kernels are exported. If another library in the process has one of the same name, one library runs the other's code, with no error.", hideRemedy
	if l.windows {
		effect, remedy = windowsLeak, defRemedy
	}
	a.report(LeakedKernel, l, slices.Sorted(maps.Keys(l.kernels)), effect, remedy)
}

func (a *auditor) leakedRegistration(l *linkage) {
	effect, remedy := "The symbols that register device code are exported. If another library is built from the same source, one calls the other's registration instead of its own, and its kernels are wrong or missing.", hideRemedy
	if l.windows {
		effect, remedy = windowsLeak, defRemedy
	}
	a.report(LeakedRegistration, l, l.exported(func(name string, _ binding) bool { return isRegistration(name) }), effect, remedy)
}

func (a *auditor) mixedCudart() {
	for _, windows := range []bool{false, true} {
		var files, static, shared []string
		for _, l := range a.files {
			if l.windows != windows || !l.staticCudart && !l.sharedCudart() {
				continue
			}
			files = append(files, l.path)
			if l.staticCudart {
				static = append(static, filepath.Base(l.path))
			}
			if l.sharedCudart() {
				shared = append(shared, filepath.Base(l.path))
			}
		}
		if len(static) > 0 && len(shared) > 0 {
			a.found = append(a.found, Finding{
				Rule: MixedCudart, Files: files,
				Effect: fmt.Sprintf("The CUDA runtime is static in %s and shared in %s. Each copy has its own kernels and its own last error, "+
					"so a kernel passed to another copy does not launch, and cudaGetLastError misses the other's failures.", brief(static), brief(shared)),
				Remedy: "Link all with -lcudart if they pass kernels or check each other's errors. If they share only memory and streams, the mix is safe.",
			})
		}
	}
}

func brief(names []string) string {
	if len(names) > 3 {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:3], ", "), len(names)-3)
	}
	return strings.Join(names, ", ")
}

func (a *auditor) gnuUnique(l *linkage) {
	a.report(GNUUnique, l, l.exported(func(_ string, b binding) bool { return b.unique && !l.staysLoaded }),
		"Once a GNU_UNIQUE export is in use, dlclose no longer unloads the library. Every library in the process shares that variable, even with RTLD_LOCAL.",
		"Hide these with a version script, or compile with -fno-gnu-unique (for nvcc, -Xcompiler -fno-gnu-unique).")
}
