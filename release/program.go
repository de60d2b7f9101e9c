package release

import (
	"context"
	"slices"

	"github.com/cuthin/cuthin/bundle"
)

// planPrograms plans and judges the programs' variants. Each lies in a folder with the libraries that it needs.
func (p *project) planPrograms(ctx context.Context, thinning bundle.Options, libraries []*libraryRelease) (all []*libraryRelease, err error) {
	thinning.Observer = p.opts.Observer
	for i, o := range p.programs() {
		program := &libraryRelease{Output: o, program: true, arch: p.arch, file: p.shown(o.Path)}
		program.groups = groupArchs(p.Programs[i].Library)
		for _, l := range libraries {
			if slices.Contains(p.Programs[i].Libs, l.Name) {
				program.siblings = append(program.siblings, l)
			}
		}
		if err := program.examine(ctx, thinning, ""); err != nil {
			return nil, err
		}
		all = append(all, program)
	}
	return all, nil
}

// describePrograms returns their part of release.json, but for sizes and sums.
func (p *project) describePrograms(programs []*libraryRelease) (all []Executable) {
	for i, program := range programs {
		d := program.describe()
		all = append(all, Executable{Name: d.Name, Test: p.Programs[i].Test, Needs: d.Needs, Symbols: d.Symbols, Variants: d.Variants})
	}
	return all
}
