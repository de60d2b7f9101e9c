package release

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/internal/spool"
	"github.com/cuthin/cuthin/templates"
)

// A wheelPacker makes the fat wheel of a manifest. Its one package holds:
//
//	libblur.so        each library
//	blur_loader.py    and its loader
//	_core.abi3.so     each extension module, unless its name puts it elsewhere
//	...               the files of package_dir
//	__init__.py       unless package_dir has one
type wheelPacker struct {
	*project
	spool *spool.Spool
	table *manifest.Packaging

	loaded   []*libraryRelease                      // those that get a loader
	paths    map[*libraryRelease]string             // in the wheel
	targets  map[fatbin.Arch]map[string]fatbin.List // that each GPU's wheel was thinned for, by member
	sources  []wheel.Source
	binaries []wheel.Needs
	preload  []string // the libraries that NVIDIA's wheels supply
}

// fat packs the libraries, which are in the manifest's order.
func (p *wheelPacker) fat(ctx context.Context, libraries []*libraryRelease) (*wheel.Wheel, error) {
	p.paths, p.targets = map[*libraryRelease]string{}, map[fatbin.Arch]map[string]fatbin.List{}
	for i, l := range libraries {
		if err := p.addLibrary(ctx, l, p.Libraries[i]); err != nil {
			return nil, err
		}
	}
	for _, f := range p.table.Files {
		needs, err := p.addFile(ctx, p.member(f.Path), f.Source, true)
		if err == nil {
			err = p.checkPrebuiltModule(f.Source, needs)
		}
		if err != nil {
			return nil, err
		}
	}
	project := p.table.Project
	project.Requires = p.requirements()
	if added := project.Requires[len(p.table.Project.Requires):]; len(added) > 0 && p.table.ListsAllRequirements {
		p.notice(fmt.Sprintf(`warning: the wheel also requires %s, which uv sync would not install; add that to dependencies in %s, `+
			`or replace the key with dynamic = ["dependencies"]`, strings.Join(added, " and "), manifest.PyprojectName))
	}
	if err := p.addPython(ctx); err != nil {
		return nil, err
	}

	platform, why, err := wheel.Platform(p.binaries, func(library string) bool {
		return p.holds(library) || slices.Contains(p.preload, library) || slices.Contains(driverLibraries, library) || p.torchHas(library)
	})
	if err != nil {
		return nil, err
	}
	if why != "" {
		p.notice(fmt.Sprintf("the wheel is tagged %s, which PyPI refuses: %s; link that statically, or run auditwheel repair on the fat wheel and then cuthin wheel", platform, why))
	}
	return wheel.Pack(project, p.tag(platform), p.sources)
}

func (p *wheelPacker) addLibrary(ctx context.Context, l *libraryRelease, declared manifest.Library) error {
	if declared.PythonModule == "" {
		p.loaded = append(p.loaded, l)
		p.paths[l] = p.member(packagedName(l))
	} else {
		p.paths[l] = p.ModuleStem(declared) + p.moduleSuffix(declared)
	}
	needs, err := p.addFile(ctx, p.paths[l], l.file, false)
	if err == nil && needs.Init != "" && declared.PythonModule == "" {
		_, module, _ := strings.Cut(needs.Init, "_")
		return fmt.Errorf("library %s exports %s, so only some Pythons can import it; give it python_module = %q, and the wheel's tag will say which",
			l.Name, needs.Init, strings.ReplaceAll(p.member(module), "/", "."))
	}
	return err
}

// holds reports whether the package has a file of that name, in any folder.
func (p *wheelPacker) holds(file string) bool {
	return slices.ContainsFunc(p.sources, func(s wheel.Source) bool { return path.Base(s.Path) == file })
}

func (p *wheelPacker) has(member string) bool {
	return slices.ContainsFunc(p.sources, func(s wheel.Source) bool { return s.Path == member })
}

// member returns the path in the wheel of a file of the package.
func (p *wheelPacker) member(name string) string { return path.Join(p.table.Package, name) }

// addFile returns what the file needs, if it is a binary.
func (p *wheelPacker) addFile(ctx context.Context, member, source string, prebuilt bool) (wheel.Needs, error) {
	file, info, err := safefile.Open(source)
	if err != nil {
		return wheel.Needs{}, err
	}
	defer file.Close()
	needs, err := wheel.ReadNeeds(file)
	if err == nil {
		p.binaries = append(p.binaries, needs)
	} else if !errors.Is(err, wheel.ErrNotBinary) {
		return needs, fmt.Errorf("%s: %w; mend it, or add it to exclude", source, err)
	}
	var content io.Reader = file
	if prebuilt && needs.Machine != "" && !needs.Windows {
		if content, err = p.withoutFixedFolders(source, io.NewSectionReader(file, 0, info.Size())); err != nil {
			return needs, fmt.Errorf("%s: %w; set its run path with patchelf, or add it to exclude", source, err)
		}
	}
	return needs, p.add(ctx, member, content, info.Mode()&0o100 != 0)
}

func (p *wheelPacker) add(ctx context.Context, member string, r io.Reader, executable bool) error {
	if p.has(member) {
		return fmt.Errorf("two files would be %s, which cuthin writes itself; rename yours, or add it to exclude", member)
	}
	content, err := wheel.Deflate(ctx, p.spool, r)
	p.sources = append(p.sources, wheel.Source{Path: member, Content: content, Executable: executable})
	return err
}

// requirements returns the table's dependencies, the packages that were compiled
// against, and NVIDIA's wheel for each CUDA library that a binary needs. A project
// that the table names keeps the table's versions.
func (p *wheelPacker) requirements() []string {
	requires := slices.Clone(p.table.Project.Requires)
	require := func(project, versions string) {
		if !slices.ContainsFunc(requires, func(r string) bool { return wheel.RequiredProject(r) == project }) {
			requires = append(requires, project+versions)
		}
	}
	p.requireCompiledAgainst(require)
	for _, binary := range p.binaries {
		for _, library := range binary.Libraries {
			project, versions := nvidiaRequirement(library, p.oldestCUDA())
			if project == "" || p.holds(library) || slices.Contains(p.preload, library) {
				continue
			}
			p.preload = append(p.preload, library)
			require(project, versions)
		}
	}
	return requires
}

// addPython adds the loaders and, if the user has none, an __init__.py that offers them.
func (p *wheelPacker) addPython(ctx context.Context) error {
	var loaders []string
	for _, l := range p.loaded {
		text, err := p.renderLoader(l, fatbin.Arch{}, func(gpu fatbin.Arch) bool { return l.serves(0, gpu) })
		if err == nil {
			err = p.add(ctx, p.member(loaderName(l.Name)+".py"), bytes.NewReader(text), false)
		}
		if err != nil {
			return err
		}
		loaders = append(loaders, loaderName(l.Name))
	}
	wanted, err := p.wantsInit()
	if !wanted {
		return err
	}
	err = p.add(ctx, p.member("__init__.py"), strings.NewReader(p.initText(loaders)), false)
	if err != nil || len(p.table.Files) > 0 || len(p.loaded) < len(p.paths) {
		return err
	}
	return p.add(ctx, p.member("py.typed"), strings.NewReader(""), false)
}

// loadersFor returns the loaders of one GPU's wheel, by path. They know what its
// libraries serve, so a user with the wrong wheel is told so on loading one.
func (p *wheelPacker) loadersFor(wheelGPU fatbin.Arch, targets map[string]fatbin.List) (loaders map[string][]byte, err error) {
	p.targets[wheelGPU] = targets
	loaders = map[string][]byte{}
	for _, l := range p.loaded {
		if !l.needsGPU() {
			continue // the fat wheel's loader opens it even with no driver
		}
		serves := func(gpu fatbin.Arch) bool { return p.serves(l, wheelGPU, gpu) }
		loaders[p.member(loaderName(l.Name)+".py")], err = p.renderLoader(l, wheelGPU, serves)
		if err != nil {
			return nil, err
		}
	}
	return loaders, nil
}

// serves reports whether a library, as it is in the wheel for wheelGPU, serves gpu.
// The wheel keeps what dist's variant does, and what its other targets load.
func (p *wheelPacker) serves(l *libraryRelease, wheelGPU, gpu fatbin.Arch) bool {
	variant := 1 + slices.Index(l.arch.GPUs(), wheelGPU)
	return l.serves(variant, gpu) || p.thinnedFor(l, gpu, p.targets[wheelGPU]) && l.serves(0, gpu)
}

// allServe reports whether every library in the wheel for wheelGPU serves gpu.
func (p *wheelPacker) allServe(wheelGPU, gpu fatbin.Arch) bool {
	for l := range p.paths {
		if !p.serves(l, wheelGPU, gpu) {
			return false
		}
	}
	return true
}

// thinnedFor reports whether gpu is among the targets of a library or, if that
// has no device code, of each one that it needs.
func (p *wheelPacker) thinnedFor(l *libraryRelease, gpu fatbin.Arch, targets map[string]fatbin.List) bool {
	if l.hasCode {
		return slices.Contains(targets[p.paths[l]].GPUs(), gpu)
	}
	return !slices.ContainsFunc(l.siblings, func(s *libraryRelease) bool { return !p.thinnedFor(s, gpu, targets) })
}

func (p *wheelPacker) renderLoader(l *libraryRelease, gpu fatbin.Arch, serves func(fatbin.Arch) bool) ([]byte, error) {
	return templates.LoaderPython(templates.Loader{
		Name: l.Name, Needs: p.preload, Variants: []templates.LoaderVariant{{Path: packagedName(l), Arch: gpu, Serves: serves}},
		Guard: templates.GuardModule(p.table.Project.Name),
	})
}

// packagedName is a library's name in the package. A wheel has no links, and
// one library asks for another by its soname.
func packagedName(l *libraryRelease) string { return path.Base(cmp.Or(l.SonameFile, l.Path)) }
