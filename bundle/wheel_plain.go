package bundle

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/templates"
)

// wantsPlain reports whether a family needs a new plain wheel. One GPU's wheel that is thinned again has its own already.
func (w *wheeler) wantsPlain(f *family) bool {
	isThinnedAgain := func(gpu fatbin.Arch) bool { return gpu != fatGPU && f.keepsName(gpu) }
	return w.style == wheel.StyleName && !slices.ContainsFunc(f.gpus, isThinnedAgain)
}

// layOutPlain returns the plain wheel for the splits of one release, ready to be written.
func (w *wheeler) layOutPlain(release []split) (*wheel.Archive, PlainWheel, error) {
	first := release[0].fat.Wheel
	name := first.Origin(w.style).Plain()
	plain := PlainWheel{Output: filepath.Join(w.Output, name.String()), Project: name.Project, Version: name.Version}
	advice := templates.StandIn{Project: name.Project, Version: name.Version, GPUVersions: map[string]string{}}
	var fats []*wheel.Wheel
	for _, s := range release {
		fats = append(fats, s.fat.Wheel)
	}
	var marks []string
	for _, gpu := range append(w.Thin.Targets.GPUs(), fatGPU) {
		// The budget may leave the fat wheel to only some platforms. It is then offered, but not advised.
		has := func(s split) bool { return slices.Contains(s.family.gpus, gpu) }
		if !slices.ContainsFunc(release, has) {
			continue
		}
		mark := wheel.Mark(gpu)
		extra := first.Extra(mark)
		marks = append(marks, mark)
		plain.Extras = append(plain.Extras, extra)
		if slices.ContainsFunc(release, func(s split) bool { return !has(s) }) {
			continue
		}
		served := release[0].family.served[gpu]
		for _, s := range release {
			served = served.And(s.family.served[gpu])
		}
		advice.Extras = append(advice.Extras, templates.LoaderVariant{Path: extra, Arch: gpu, Serves: served.Has})
		advice.GPUVersions[extra] = first.NameFor(w.style, mark).Version
	}
	standIn, err := advice.Python()
	if err != nil {
		return nil, plain, err
	}
	made, err := wheel.Plain(fats, marks, standIn)
	if err != nil {
		return nil, plain, fmt.Errorf("%s: %w", plain.Output, err)
	}
	archive := made.Dated(w.date).Archive()
	plain.Size = archive.Size()
	return archive, plain, nil
}
