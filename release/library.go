package release

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/link"
	"github.com/cuthin/cuthin/symbols"
	"github.com/cuthin/cuthin/templates"
	"github.com/cuthin/cuthin/thin"
)

// A libraryRelease is a fat library, or a program, with its variants planned.
type libraryRelease struct {
	link.Output
	arch     fatbin.List
	cuda     string // the toolkit's version
	file     string // the fat library's real file, from the working folder
	fat      *scan.File
	reach    []serve.Reach // of the fat library, then of each variant
	hasCode  bool
	program  bool
	groups   []fatbin.List // of those that have their own
	needs    []string
	siblings []*libraryRelease // that it needs, and finds in its own folder
}

// planLibraries plans and judges every variant.
func (p *project) planLibraries(ctx context.Context, thinning bundle.Options) (all []*libraryRelease, err error) {
	thinning.Observer = p.opts.Observer
	owners := map[string]string{}
	for _, o := range p.libraries() {
		if other, ok := owners[loaderName(o.Name)]; ok {
			return nil, fmt.Errorf("the loaders of %s and %s would both be %s; rename one library", other, o.Name, loaderName(o.Name))
		}
		owners[loaderName(o.Name)] = o.Name
		l := &libraryRelease{Output: o, arch: p.arch, cuda: p.tools.CUDAVersion(), file: p.shown(cmp.Or(o.SonameFile, o.Path))}
		l.groups = groupArchs(p.Libraries[len(all)].Library)
		if err := l.examine(ctx, thinning, p.shown(o.ImportLibrary)); err != nil {
			return nil, err
		}
		all = append(all, l)
	}
	for i, l := range all {
		for _, other := range all {
			if slices.Contains(p.Libraries[i].Libs, other.Name) {
				l.siblings = append(l.siblings, other)
			}
		}
	}
	return all, nil
}

// examine reads the device code of each variant, and checks that a program
// linked against the fat library can be given any of them.
func (l *libraryRelease) examine(ctx context.Context, thinning bundle.Options, importLibrary string) error {
	file, info, err := safefile.Open(l.file)
	if err != nil {
		return err
	}
	defer file.Close()
	fat := io.NewSectionReader(file, 0, info.Size())
	var exports *symbols.Table
	if !l.program {
		exports, err = symbols.Read(fat, fat.Size())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", l.file, err)
	}
	if importLibrary != "" {
		imports, err := symbols.ReadFile(importLibrary)
		if err != nil {
			return err
		}
		d := symbols.Diff(imports, exports)
		if len(d) > 0 && d[0].Breaks {
			return fmt.Errorf("%s does not match %s (%v); look for a flag in link_flags that changes either", importLibrary, l.file, d[0])
		}
	}
	needs, err := wheel.ReadNeeds(fat)
	if err != nil {
		return fmt.Errorf("%s: %w", l.file, err)
	}
	l.needs = append([]string{}, needs.Libraries...)
	code, err := scan.Open(fat, fat.Size())
	if err != nil {
		return fmt.Errorf("%s: %w", l.file, err)
	}
	l.fat = code
	l.reach = []serve.Reach{serve.Of(code)}
	l.hasCode = len(scan.Inventory(code)) > 0
	if !l.hasCode {
		thinning.Observer = bundle.Observer{} // a library of host code alone is no news here
	}
	thinning.DryRun = true
	thinning.Planned = func(variant bundle.File, plan *thin.Plan) error {
		reach, err := serve.OfVariant(plan)
		if err == nil && !l.program {
			err = sameExports(exports, plan, plan.Size())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", variant.Output, err)
		}
		l.reach = append(l.reach, reach)
		return nil
	}
	_, err = bundle.Thin(ctx, l.file, thinning)
	return err
}

func sameExports(fat *symbols.Table, variant io.ReaderAt, size int64) error {
	exports, err := symbols.Read(variant, size)
	if err != nil {
		return err
	}
	d := symbols.Diff(fat, exports)
	if len(d) > 0 {
		return fmt.Errorf("it would not export what the fat library does (%v), so nothing was written; this is a fault in cuthin", d[0])
	}
	return nil
}

// needsGPU reports whether the library, or one beside it that it needs, has device code.
func (l *libraryRelease) needsGPU() bool {
	return l.hasCode || slices.ContainsFunc(l.siblings, (*libraryRelease).needsGPU)
}

// loaderVariants lists the fat library, then the others.
func (l *libraryRelease) loaderVariants() []templates.LoaderVariant {
	variants := make([]templates.LoaderVariant, len(l.reach))
	for i, gpu := range append([]fatbin.Arch{{}}, l.arch.GPUs()...) {
		folder := gpu.String()
		if i == 0 {
			folder = fatVariant
		}
		variants[i] = templates.LoaderVariant{
			Path: path.Join(folder, path.Base(l.Path)), Arch: gpu, Serves: func(gpu fatbin.Arch) bool { return l.serves(i, gpu) },
		}
	}
	return variants
}

var notInModuleName = regexp.MustCompile(`\W+`)

// loaderName is the name of a library's loaders, the same in dist as in a wheel.
func loaderName(library string) string {
	name := notInModuleName.ReplaceAllString(library, "_") + "_loader"
	if name[0] <= '9' {
		return "lib" + name
	}
	return name
}

// describe returns the library's part of release.json, but for sizes and sums.
func (l *libraryRelease) describe() Library {
	r := Library{Name: l.Name, Needs: l.needs, LoaderC: loaderName(l.Name) + ".h", LoaderPython: loaderName(l.Name) + ".py"}
	if l.SonameFile != "" {
		r.Soname = path.Base(l.SonameFile)
	}
	if l.ImportLibrary != "" {
		r.ImportLibrary = path.Join(fatVariant, path.Base(l.ImportLibrary))
	}
	if l.Symbols != "" {
		r.Symbols = path.Join(symbolsFolder, path.Base(l.Symbols))
	}
	for _, v := range l.loaderVariants() {
		r.Variants = append(r.Variants, Variant{Name: path.Dir(v.Path), Path: v.Path, Serves: servedGPUs(l.arch, v.Serves)})
	}
	return r
}

func (l *libraryRelease) write(ctx context.Context, thinning bundle.Options) error {
	thinned, err := bundle.Thin(ctx, l.file, thinning)
	if err != nil || l.program {
		return err
	}
	if l.SonameFile != "" {
		for _, variant := range thinned.Files {
			linkerName := filepath.Join(filepath.Dir(variant.Output), path.Base(l.Path))
			if err := steps.LinkFile(variant.Output, linkerName); err != nil {
				return err
			}
		}
	}
	loader := templates.Loader{Name: l.Name, Variants: l.loaderVariants(), Needs: l.nvidiaNeeds()}
	for ext, render := range map[string]func(templates.Loader) ([]byte, error){".h": templates.LoaderHeader, ".py": templates.LoaderPython} {
		text, err := render(loader)
		if err == nil {
			err = safefile.WriteFile(filepath.Join(thinning.Output, loaderName(l.Name)+ext), text, 0o644)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// nvidiaNeeds returns what the Python loader should look for in NVIDIA's wheels.
func (l *libraryRelease) nvidiaNeeds() (needs []string) {
	for _, s := range l.siblings {
		needs = append(needs, s.nvidiaNeeds()...)
	}
	for _, name := range l.needs {
		project, _ := nvidiaRequirement(name, l.cuda)
		if project != "" {
			needs = append(needs, name)
		}
	}
	slices.Sort(needs)
	return slices.Compact(needs)
}
