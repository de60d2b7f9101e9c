package bundle

import (
	"context"
	"fmt"
	"io"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/templates"
)

// fatGPU stands for the fat wheel, among the GPUs of the others.
var fatGPU = fatbin.Arch{}

// A family is what the wheels that are made from one input know of each other.
type family struct {
	input *wheel.Wheel
	style wheel.Style
	// gpus has one for each wheel, and fatGPU last if the fat wheel is among them.
	gpus []fatbin.Arch
	// served has the GPUs that each wheel can be advised for, and lost those that it must stop.
	served, lost map[fatbin.Arch]stamp.Set
	// earlier is the input's own guard, or nil.
	earlier *templates.Guard
}

// familyOf tells, from the drafts' files, whom each wheel serves.
func (w *wheeler) familyOf(input *wheel.Wheel, drafts []*pack.Draft) (*family, error) {
	f := &family{input: input, style: w.style, served: map[fatbin.Arch]stamp.Set{}, lost: map[fatbin.Arch]stamp.Set{}}
	var lostBefore stamp.Set
	switch guard, file, err := input.Guard(); {
	case err != nil:
		return nil, err
	case file != "" && w.NoGuard:
		return nil, pack.Usagef("it has a guard, %s, which would no longer be true; start again from the original", file)
	case file != "":
		f.earlier = &guard
		lostBefore = stamp.Where(guard.Lost)
	}
	// Only the guard knows what a file with no stamp has lost. The driver reports one with a stamp, by its name.
	again := lostBefore.And(stamp.SetOf(w.Thin.Targets.GPUs()...))
	isReported := slices.ContainsFunc(drafts[0].Files, func(file pack.DraftFile) bool { return file.Decision.IsLost() })
	if !again.Empty() && !isReported && !w.Thin.Targets.IsAll() {
		return nil, fmt.Errorf("%s lost kernels in an earlier run, as its guard says; start again from the original", phrase.And(again.GPUs()))
	}

	reach := map[fatbin.Arch]serve.Reach{}
	for _, d := range drafts {
		f.gpus = append(f.gpus, gpuOf(d))
		reach[gpuOf(d)] = d.Reach()
		f.lost[gpuOf(d)] = wheel.LostIn(d).Or(lostBefore)
	}
	purpose := serve.PurposeOf(f.gpus, func(own fatbin.Arch) serve.Reach { return reach[own] }, nil)
	for _, own := range f.gpus {
		serves := func(user fatbin.Arch) bool { return own == user || reach[own].Ask(user, purpose) == serve.Served }
		if w.Serves != nil {
			serves = func(user fatbin.Arch) bool { return w.Serves(own, user) }
		}
		f.served[own] = stamp.Where(serves).Without(f.lost[own])
		// The fat wheel gives a GPU back whatever thinning took.
		f.served[fatGPU] = f.served[fatGPU].Or(f.served[own]).Or(f.lost[own])
	}
	f.lost[fatGPU] = lostBefore
	for _, file := range drafts[0].Files {
		f.lost[fatGPU] = f.lost[fatGPU].Or(file.Decision.Reach.Lost)
	}
	return f, nil
}

// noteReach has a job's decisions also say whom each input file serves.
func noteReach(job *pack.Job) {
	decide := job.Decide
	job.Decide = func(ctx context.Context, m *pack.Member, contents io.ReaderAt) *pack.Decision {
		d := decide(ctx, m, contents)
		if d == nil || d.Versions == nil {
			return d
		}
		found, err := scan.Open(contents, m.Size)
		if err != nil {
			return pack.Failed(m, err)
		}
		d.Reach = serve.Of(found)
		return d
	}
}

// advised returns the wheels, as a guard or a stand-in lists them.
func (f *family) advised() (wheels []templates.LoaderVariant) {
	for _, gpu := range f.gpus {
		advice := f.input.Advice(f.style, wheel.Mark(gpu))
		wheels = append(wheels, templates.LoaderVariant{Path: advice, Arch: gpu, Serves: f.served[gpu].Has})
	}
	return wheels
}

// guard returns that of one GPU's wheel.
func (f *family) guard(gpu fatbin.Arch) templates.Guard {
	origin := f.input.Origin(f.style)
	g := templates.Guard{
		Project: origin.Project, Version: origin.Version, Style: string(f.style),
		Wheels: f.advised(), Own: f.input.Advice(f.style, wheel.Mark(gpu)),
	}
	switch {
	case f.earlier != nil && f.keepsName(gpu):
		g = *f.earlier
	case f.style == wheel.StyleVariant:
		// The installer chooses, so the guard need not know the others.
		g.Wheels = slices.DeleteFunc(g.Wheels, func(v templates.LoaderVariant) bool { return v.Arch != gpu })
	}
	g.Lost = f.lost[gpu].Has
	return g
}

func (f *family) keepsName(gpu fatbin.Arch) bool {
	return f.input.NameFor(f.style, wheel.Mark(gpu)) == f.input.Name
}

// finish gives the contents of one GPU's wheel their guard and their name.
func (w *wheeler) finish(f *family, gpu fatbin.Arch, contents *wheel.Wheel) (_ *wheel.Wheel, err error) {
	if !w.NoGuard {
		if contents, err = contents.Guarded(f.guard(gpu)); err != nil {
			return nil, err
		}
	}
	return contents.Dated(w.date).Marked(w.style, wheel.Mark(gpu), wheelProperty(gpu))
}

// tellUnguarded points out the imports that will not run the guard.
func (w *wheeler) tellUnguarded(s split) {
	modules, hasOthers := s.fat.Unguardable()
	advice := fmt.Sprintf("a program can run `import %s` itself", templates.GuardModule(s.fat.Origin(w.style).Project))
	switch {
	case w.NoGuard:
	case len(modules) > 0:
		names := phrase.Name(modules[0]) + more(len(modules)-1)
		w.Observer.say(s.in.Path, "importing %s will not check the GPU, for want of a source file; %s", names, advice)
	case !hasOthers:
		w.Observer.say(s.in.Path, "no import will check the GPU, since there is no Python package in it; %s", advice)
	}
}

func more(count int) string {
	if count == 0 {
		return ""
	}
	return " or " + phrase.Count(count, "other module")
}
