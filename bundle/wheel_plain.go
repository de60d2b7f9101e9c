package bundle

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/templates"
)

// wantsPlain reports whether the wheels that are made from one of that name leave the project's own name free.
func (w *wheeler) wantsPlain(name wheel.Name) bool {
	keepsName := func(gpu fatbin.Arch) bool { return name.Marked(w.style, wheelMark(gpu)) == name }
	return w.style == wheel.StyleName && !slices.ContainsFunc(w.Thin.Targets.GPUs(), keepsName)
}

// layOutPlain returns the plain wheel for the splits of one release, ready to be written.
func (w *wheeler) layOutPlain(release []split) (*wheel.Archive, PlainWheel, error) {
	name := release[0].fat.Name
	plain := PlainWheel{Output: filepath.Join(w.Output, name.Plain().String()), Project: name.Project, Version: name.Version}
	advice := templates.Loader{Name: name.Project}
	var fats []*wheel.Wheel
	var serves []func(own, user fatbin.Arch) bool
	for _, s := range release {
		fats = append(fats, s.fat.Wheel)
		serves = append(serves, w.servesIn(s))
	}
	for _, gpu := range w.Thin.Targets.GPUs() {
		plain.Extras = append(plain.Extras, wheelMark(gpu))
		advice.Variants = append(advice.Variants, templates.LoaderVariant{Path: wheelMark(gpu), Arch: gpu, Serves: func(user fatbin.Arch) bool {
			return !slices.ContainsFunc(serves, func(does func(own, user fatbin.Arch) bool) bool { return !does(gpu, user) })
		}})
	}
	standIn, err := templates.LoaderExtras(advice)
	if err != nil {
		return nil, plain, err
	}
	made, err := wheel.Plain(fats, plain.Extras, standIn)
	if err != nil {
		return nil, plain, fmt.Errorf("%s: %w", plain.Output, err)
	}
	archive := made.Dated(w.date).Archive()
	plain.Size = archive.Size()
	return archive, plain, nil
}

// servesIn returns what says whether a split's wheel for one GPU can be advised for a user's.
func (w *wheeler) servesIn(s split) func(own, user fatbin.Arch) bool {
	if w.Serves != nil {
		return w.Serves
	}
	reach := map[fatbin.Arch]serve.Reach{}
	for _, d := range s.drafts {
		reach[gpuOf(d)] = d.Reach()
	}
	purpose := serve.PurposeOf(w.Thin.Targets.GPUs(), func(own fatbin.Arch) serve.Reach { return reach[own] }, nil)
	return func(own, user fatbin.Arch) bool { return own == user || reach[own].Ask(user, purpose) == serve.Served }
}
