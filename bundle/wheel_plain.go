package bundle

import (
	"fmt"
	"path/filepath"
	"slices"
	"sync"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/templates"
)

// wantsPlain reports whether the job's wheels leave the project's own name free.
func (j *wheelJob) wantsPlain() bool {
	keepsName := func(gpu fatbin.Arch) bool { return j.fat.Name.Marked(j.style, wheelMark(gpu)) == j.fat.Name }
	return j.style == wheel.StyleName && !slices.ContainsFunc(j.Thin.Targets.GPUs(), keepsName)
}

func (j *wheelJob) plainPath() string {
	return filepath.Join(j.opts.Output, j.fat.Name.Plain().String())
}

// layOutPlain returns the plain wheel for the jobs of one release, ready to be written.
func (r *wheelRun) layOutPlain(jobs []*wheelJob) (*wheel.Archive, PlainWheel, error) {
	name := jobs[0].fat.Name
	plain := PlainWheel{Output: jobs[0].plainPath(), Project: name.Project, Version: name.Version}
	advice := templates.Loader{Name: name.Project}
	for i, gpu := range r.opts.Thin.Targets.GPUs() {
		plain.Extras = append(plain.Extras, wheelMark(gpu))
		advice.Variants = append(advice.Variants, templates.LoaderVariant{Path: wheelMark(gpu), Arch: gpu, Serves: func(user fatbin.Arch) bool {
			return !slices.ContainsFunc(jobs, func(j *wheelJob) bool { return !j.serves(i, user) })
		}})
	}
	standIn, err := templates.LoaderExtras(advice)
	if err != nil {
		return nil, plain, err
	}
	var fats []*wheel.Wheel
	for _, j := range jobs {
		fats = append(fats, j.fat)
	}
	w, err := wheel.Plain(fats, plain.Extras, standIn)
	if err != nil {
		return nil, plain, fmt.Errorf("%s: %w", plain.Output, err)
	}
	archive, err := w.Dated(r.date).Archive()
	if err == nil {
		plain.Size = archive.Size
	}
	return archive, plain, err
}

// A wheelReach holds, for each output, the reach of all its members.
type wheelReach struct {
	sync.Mutex
	outputs map[int]serve.Reach
}

func (j *wheelJob) measureReach(it *item) error {
	for i, plan := range it.plans {
		if it.files[i].Removed {
			continue
		}
		reach, err := serve.OfVariant(plan)
		if err != nil {
			return err
		}
		j.reach.add(i, reach)
	}
	return nil
}

func (r *wheelReach) add(output int, more serve.Reach) {
	r.Lock()
	defer r.Unlock()
	if r.outputs == nil {
		r.outputs = map[int]serve.Reach{}
	}
	sum := r.outputs[output]
	sum.Add(more)
	r.outputs[output] = sum
}

// serves reports whether the wheel at position i can be advised for gpu.
func (j *wheelJob) serves(i int, gpu fatbin.Arch) bool {
	gpus := j.Thin.Targets.GPUs()
	if j.opts.Serves != nil {
		return j.opts.Serves(gpus[i], gpu)
	}
	wheelFor := func(own fatbin.Arch) serve.Reach { return j.reach.outputs[slices.Index(gpus, own)] }
	return gpus[i] == gpu || j.reach.outputs[i].Ask(gpu, serve.PurposeOf(gpus, wheelFor, nil)) == serve.Served
}
