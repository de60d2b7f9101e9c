package bundle

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cuthin/cuthin/fatbin"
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
	// default), "name" (the project pkg-sm90) or "variant" (a label of PEP 825).
	// With "name" there is also a small wheel, pkg, whose extra sm90 installs pkg-sm90.
	Style string
	// Index, if set, is a folder of static package indexes, one for each GPU, to add the wheels to.
	// It is an error if one of them has a wheel of the same name and other contents.
	Index string
	// MaxSize, unless it is 0, makes a larger wheel a [BudgetError].
	MaxSize int64
	// Exclude and Loose are as in [Options].
	Exclude []string
	Loose   bool
	// Replace, if set, returns new contents, by name, for other members of gpu's
	// wheel. It is told the targets that each binary of that wheel was thinned for.
	Replace func(gpu fatbin.Arch, targets map[string]fatbin.List) (map[string][]byte, error)
	// Serves, if set, says whether the wheel for one GPU suits a user's, where the code
	// cannot, since some of it is meant for other GPUs. It is asked after Replace,
	// for the advice that the small wheel of the "name" style gives.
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
	// VariantLists are the -variants.json files beside variant wheels, one for each
	// project and version. VariantList is the first.
	VariantList  string   `json:"variant_list,omitempty"`
	VariantLists []string `json:"variant_lists,omitempty"`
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
		return nil, usagef("name a wheel, and set WheelOptions.Output and Thin.Targets")
	}
	style, styleErr := wheel.ParseStyle(cmp.Or(opts.Style, string(wheel.StyleLocal)))
	date, dateErr := wheel.SourceDate()
	if err := cmp.Or(styleErr, dateErr); err != nil {
		return nil, &UsageError{err}
	}
	spool, err := wheel.NewSpool()
	if err != nil {
		return nil, err
	}
	defer spool.Close()

	run := &wheelRun{opts: opts, style: style, date: date, spool: spool}
	defer run.close()
	for _, path := range paths {
		if err := run.open(path); err != nil {
			return nil, err
		}
	}
	if err := run.checkOutputs(); err != nil {
		return nil, err
	}
	result, archives, err := run.plan(ctx)
	if err != nil {
		return nil, err
	}
	byIndex := run.assignIndexes(result)
	if err := checkIndexes(ctx, byIndex, archives); err != nil {
		return nil, err
	}
	if err := run.write(ctx, result, archives); err != nil {
		return nil, err
	}
	return result, addToIndexes(ctx, byIndex)
}

// A wheelRun is what the jobs of several wheels share.
type wheelRun struct {
	opts  WheelOptions
	style wheel.Style
	date  time.Time // zero keeps the members' own
	spool *wheel.Spool
	jobs  []*wheelJob
}

// checkOutputs makes sure that no output replaces an input, or another output.
func (r *wheelRun) checkOutputs() error {
	sources := map[string]string{}
	for _, j := range r.jobs {
		for _, path := range j.outputPaths() {
			if slices.ContainsFunc(r.jobs, func(k *wheelJob) bool { return safefile.SamePlace(path, k.path) }) {
				return usagef("the output %s is the input; choose another folder", path)
			}
		}
		for _, o := range j.outputs {
			if other, ok := sources[o.path]; ok {
				return usagef("%s and %s would both become %s; leave one out", other, j.path, o.path)
			}
			sources[o.path] = j.path
		}
	}
	return nil
}

// plan returns the archives by their paths, and the result but for what writing adds.
func (r *wheelRun) plan(ctx context.Context) (*WheelResult, map[string]*wheel.Archive, error) {
	result := &WheelResult{Style: string(r.style)}
	if len(r.jobs) == 1 {
		result.Input = r.jobs[0].path
	}
	archives := map[string]*wheel.Archive{}
	for _, j := range r.jobs {
		wheels, err := j.planWheels(ctx, archives)
		if err != nil {
			return nil, nil, err
		}
		result.InputSize += j.size
		result.Wheels = append(result.Wheels, wheels...)
	}
	for _, release := range r.releases() {
		if !release[0].wantsPlain() {
			continue
		}
		archive, plain, err := r.layOutPlain(release)
		if err != nil {
			return nil, nil, err
		}
		archives[plain.Output] = archive
		result.Plain = append(result.Plain, plain)
	}
	return result, archives, nil
}

// releases groups the jobs by project and version.
func (r *wheelRun) releases() (groups [][]*wheelJob) {
	for _, j := range r.jobs {
		i := slices.IndexFunc(groups, func(group []*wheelJob) bool { return group[0].fat.Name.Plain() == j.fat.Name.Plain() })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], j)
	}
	return groups
}

func (r *wheelRun) write(ctx context.Context, result *WheelResult, archives map[string]*wheel.Archive) error {
	group, writing := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i := range result.Wheels {
		w := &result.Wheels[i]
		group.Go(func() (err error) {
			w.SHA256, err = archives[w.Output].WriteFile(writing, w.Output)
			return err
		})
	}
	err := group.Wait()
	// A plain wheel comes after those that it requires.
	for i := 0; err == nil && i < len(result.Plain); i++ {
		w := &result.Plain[i]
		w.SHA256, err = archives[w.Output].WriteFile(ctx, w.Output)
	}
	if err != nil {
		return err
	}
	if r.style == wheel.StyleVariant {
		r.opts.Observer.say("", "note: PEP 825 is a draft; released versions of pip and uv do not install variant wheels")
		for _, release := range r.releases() {
			list, err := wheel.WriteVariantList(r.opts.Output, release[0].fat.Name)
			if err != nil {
				return err
			}
			result.VariantLists = append(result.VariantLists, list)
		}
		result.VariantList = result.VariantLists[0]
	}
	return nil
}

// assignIndexes gives each wheel its GPU's index, and returns the paths of the wheels that each index gets.
func (r *wheelRun) assignIndexes(result *WheelResult) map[string][]string {
	if r.opts.Index == "" {
		return nil
	}
	byIndex := map[string][]string{}
	var all []string
	for i := range result.Wheels {
		w := &result.Wheels[i]
		w.Index = filepath.Join(r.opts.Index, w.GPU.String())
		byIndex[w.Index] = append(byIndex[w.Index], w.Output)
		all = append(all, w.Output)
	}
	for index := range byIndex {
		for _, plain := range result.Plain {
			byIndex[index] = append(byIndex[index], plain.Output)
		}
	}
	if r.style == wheel.StyleVariant {
		// In this index, beside the per-GPU ones, an installer picks the variant itself.
		byIndex[filepath.Join(r.opts.Index, "variants")] = all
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
