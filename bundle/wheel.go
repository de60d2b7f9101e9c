package bundle

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/thin"
)

// WheelOptions say what [Wheels] makes, and where it goes.
type WheelOptions struct {
	// Thin says what each binary keeps. There is a wheel for each of its GPUs.
	Thin thin.Options
	// Output is the folder to write the wheels in.
	Output string
	// Style is what tells the wheels apart: "local" (the version 1.0+sm90, and the
	// default), "name" (pkg-gpu 1.0.90) or "variant" (a label of PEP 825).
	// With "name" there is also a small wheel, pkg, whose extra sm90 installs that,
	// and the fat wheel as pkg-gpu 1.0.999. With "variant" the input is copied too, as the fallback.
	Style string
	// Index, if set, is a folder of static package indexes, one for each GPU, to add the wheels to.
	// It is an error if one of them has a wheel of the same name and other contents.
	Index string
	// MaxSize, unless it is 0, makes a larger wheel a [BudgetError]. A larger fat wheel is only left out.
	MaxSize int64
	// NoGuard leaves out the module that stops a wheel's import on a GPU which lost kernels.
	NoGuard bool
	// Exclude and Loose are as in [Options].
	Exclude []string
	Loose   bool
	// Replace, if set, returns new contents, by name, for other members of gpu's
	// wheel. It is told the targets that each binary of that wheel was thinned for.
	Replace func(gpu fatbin.Arch, targets map[string]fatbin.List) (map[string][]byte, error)
	// Serves, if set, says whether the wheel for one GPU suits a user's, where the code
	// cannot, since some of it is meant for other GPUs. It is asked after Replace,
	// for the advice that the wheels give.
	Serves func(wheel, user fatbin.Arch) bool

	Observer Observer
}

// A WheelResult is what [Wheels] wrote.
type WheelResult struct {
	// Input is empty if there were several, and InputSize is then their sum.
	Input     string  `json:"input,omitempty"`
	InputSize int64   `json:"input_size"`
	Style     string  `json:"style"`
	Wheels    []Wheel `json:"wheels"`
	// Plain has, with the "name" style, an element for each project and version.
	Plain []PlainWheel `json:"plain,omitempty"`
	// Fat has, with the "name" and "variant" styles, an element for each input that is published whole.
	Fat []FatWheel `json:"fat,omitempty"`
	// VariantLists are the -variants.json files beside variant wheels, one for each
	// project and version.
	VariantLists []string `json:"variant_lists,omitempty"`
	// Index is, with the "name" and "variant" styles, the index that serves every GPU.
	Index string `json:"index,omitempty"`
}

// A Wheel is the wheel for one GPU.
type Wheel struct {
	GPU       fatbin.Arch `json:"gpu"`
	Input     string      `json:"input"`
	InputSize int64       `json:"input_size"`
	Output    string      `json:"output"`
	Project   string      `json:"project"`
	Version   string      `json:"version"`
	Size      int64       `json:"size"`
	SHA256    string      `json:"sha256"`
	// Thinned are the paths, in the input, of the members that changed.
	Thinned []string `json:"thinned"`
	Index   string   `json:"index,omitempty"`
}

// A PlainWheel keeps a project's own name. It holds no code, but an extra for each GPU's wheel.
type PlainWheel struct {
	Output  string   `json:"output"`
	Project string   `json:"project"`
	Version string   `json:"version"`
	Extras  []string `json:"extras"`
	Size    int64    `json:"size"`
	SHA256  string   `json:"sha256"`
}

// Wheels makes a small Python wheel for each GPU from each fat one, such as one
// for each version of Python. Nothing is written until every input has been checked,
// and every output is known to fit. SOURCE_DATE_EPOCH, if set, dates the members.
func Wheels(ctx context.Context, paths []string, opts WheelOptions) (*WheelResult, error) {
	if len(paths) == 0 || opts.Output == "" || len(opts.Thin.Targets) == 0 {
		return nil, pack.Usagef("name a wheel, and set WheelOptions.Output and Thin.Targets")
	}
	style, styleErr := wheel.ParseStyle(cmp.Or(opts.Style, string(wheel.StyleLocal)))
	date, dateErr := wheel.SourceDate()
	if err := cmp.Or(styleErr, dateErr); err != nil {
		return nil, &UsageError{Err: err}
	}
	w := &wheeler{WheelOptions: opts, style: style, date: date, archives: map[string]*wheel.Archive{}}
	var splits []split
	for i, path := range paths {
		if slices.ContainsFunc(paths[:i], func(earlier string) bool { return safefile.SamePlace(path, earlier) }) {
			continue
		}
		s, err := w.split(ctx, path)
		if err != nil {
			return nil, err
		}
		defer s.in.Close()
		splits = append(splits, s)
	}
	result, err := w.plan(ctx, splits)
	if err != nil {
		return nil, err
	}
	if err := checkOutputs(result, paths); err != nil {
		return nil, err
	}
	// A fallback, unlike the other outputs, may be the input itself.
	if err := w.planVariants(ctx, result, splits); err != nil {
		return nil, err
	}
	byIndex := w.assignIndexes(result)
	if err := checkIndexes(ctx, byIndex, w.archives); err != nil {
		return nil, err
	}
	if err := w.write(ctx, result, splits); err != nil {
		return nil, err
	}
	return result, addToIndexes(ctx, byIndex)
}

// A wheeler is what the splits of several wheels share.
type wheeler struct {
	WheelOptions
	style wheel.Style
	date  time.Time // zero keeps the members' own
	// archives holds the new wheels by their paths.
	archives map[string]*wheel.Archive
}

// plan lays out the plain wheels, and returns the result but for what writing adds.
func (w *wheeler) plan(ctx context.Context, splits []split) (*WheelResult, error) {
	result := &WheelResult{Style: string(w.style)}
	if len(splits) == 1 {
		result.Input = splits[0].in.Path
	}
	for _, s := range splits {
		result.InputSize += s.in.Info.Size()
		for _, d := range s.drafts {
			archive := s.fat.Archives[d]
			sum, err := archive.SHA256(ctx)
			if err != nil {
				return nil, err
			}
			w.archives[d.Path] = archive
			result.Wheels = append(result.Wheels, Wheel{
				GPU: gpuOf(d), Input: s.in.Path, InputSize: d.InputSize, Output: d.Path,
				Project: archive.Name.Project, Version: archive.Name.Version, Size: d.Size, SHA256: sum, Thinned: changedNames(d),
			})
		}
		if s.whole == nil {
			continue
		}
		archive := s.fat.Archives[s.whole]
		sum, err := archive.SHA256(ctx)
		if err != nil {
			return nil, err
		}
		w.archives[s.whole.Path] = archive
		result.Fat = append(result.Fat, FatWheel{
			Input: s.in.Path, Output: s.whole.Path, Project: archive.Name.Project, Version: archive.Name.Version, Size: s.whole.Size, SHA256: sum,
		})
	}
	for _, release := range releases(splits) {
		if !w.wantsPlain(release[0].family) {
			continue
		}
		archive, plain, err := w.layOutPlain(release)
		if err == nil {
			plain.SHA256, err = archive.SHA256(ctx)
		}
		if err != nil {
			return nil, err
		}
		w.archives[plain.Output] = archive
		result.Plain = append(result.Plain, plain)
	}
	return result, nil
}

func changedNames(d *pack.Draft) []string {
	names := []string{}
	for _, f := range d.Files {
		if f.Changed {
			names = append(names, f.Decision.Name)
		}
	}
	return names
}

// checkOutputs makes sure that no output replaces an input, or another output.
func checkOutputs(result *WheelResult, inputs []string) error {
	sources := map[string]string{}
	for _, built := range result.Wheels {
		if other, ok := sources[built.Output]; ok {
			return pack.Usagef("%s and %s would both become %s; leave one out", other, built.Input, built.Output)
		}
		sources[built.Output] = built.Input
	}
	for _, plain := range result.Plain {
		sources[plain.Output] = ""
	}
	for _, fat := range result.Fat {
		sources[fat.Output] = ""
	}
	for _, output := range slices.Sorted(maps.Keys(sources)) {
		if slices.ContainsFunc(inputs, func(input string) bool { return safefile.SamePlace(output, input) }) {
			return pack.Usagef("the output %s is the input; choose another folder", output)
		}
	}
	return nil
}

// releases groups the splits by project and version.
func releases(splits []split) (groups [][]split) {
	for _, s := range splits {
		i := slices.IndexFunc(groups, func(group []split) bool { return group[0].release() == s.release() })
		if i < 0 {
			i = len(groups)
			groups = append(groups, nil)
		}
		groups[i] = append(groups[i], s)
	}
	return groups
}

func (s split) release() wheel.Name { return s.fat.Origin(s.family.style).Plain() }

func (w *wheeler) write(ctx context.Context, result *WheelResult, splits []split) error {
	for _, s := range splits {
		err := s.commit(ctx)
		if err == nil && s.whole != nil {
			err = s.whole.Commit(ctx)
		}
		if err != nil {
			return err
		}
	}
	// A plain wheel comes after those that it requires.
	for _, plain := range result.Plain {
		if err := w.archives[plain.Output].WriteFile(ctx, plain.Output); err != nil {
			return err
		}
	}
	return w.writeVariants(ctx, result, splits)
}

// assignIndexes gives each wheel its GPU's index, and returns the paths of the wheels that each index gets.
func (w *wheeler) assignIndexes(result *WheelResult) map[string][]string {
	if w.Index == "" {
		return nil
	}
	byIndex := map[string][]string{}
	var all []string
	for i := range result.Wheels {
		built := &result.Wheels[i]
		built.Index = filepath.Join(w.Index, built.GPU.String())
		byIndex[built.Index] = append(byIndex[built.Index], built.Output)
		all = append(all, built.Output)
	}
	if w.style == wheel.StyleVariant {
		result.Index = w.allVariantsIndex()
		return w.variantIndexes(result)
	}
	for _, fat := range result.Fat {
		all = append(all, fat.Output)
	}
	if w.style == wheel.StyleName {
		// In this index, beside the per-GPU ones, every extra can be installed.
		result.Index = filepath.Join(w.Index, "all")
		byIndex[result.Index] = all
	}
	for index := range byIndex {
		for _, plain := range result.Plain {
			byIndex[index] = append(byIndex[index], plain.Output)
		}
	}
	return byIndex
}

// checkIndexes makes sure that no wheel would replace a published one.
func checkIndexes(ctx context.Context, byIndex map[string][]string, archives map[string]*wheel.Archive) error {
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		for _, path := range byIndex[index] {
			if err := archives[path].CheckIndex(ctx, index); err != nil {
				return err
			}
		}
	}
	return nil
}

func addToIndexes(ctx context.Context, byIndex map[string][]string) error {
	group, adding := errgroup.WithContext(ctx)
	for index, paths := range byIndex {
		group.Go(func() error { return wheel.AddToIndex(adding, index, paths...) })
	}
	return group.Wait()
}
