package release

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/build/python"
	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/spool"
)

// backendDir is the folder of the build folder that takes the libraries of a build for
// an installer. They stay out of dist, where they would replace those of a release.
const backendDir = "backend"

// BuildWheel builds the one wheel that an installer asks a build backend for, and returns its path in dir.
// It has the project's own name, and the code of every GPU. An editable wheel
// holds only what was built, and takes the package's other files from where they lie.
func BuildWheel(ctx context.Context, opts Project, dir string, editable bool) (string, error) {
	date, err := wheel.SourceDate()
	if err != nil {
		return "", &bundle.UsageError{Err: err}
	}
	// A mistake in the description should not wait for a toolkit to be installed.
	m, table, err := loadPackaging(ctx, opts)
	if err != nil {
		return "", err
	}
	opts.DistDir = steps.Resolve(filepath.Dir(m.Path), filepath.Join(m.BuildDir, backendDir))
	opts.onlyLibraries = true
	p, err := openProject(ctx, opts, "", false)
	if err != nil {
		return "", err
	}
	unlock, err := p.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	if _, err := p.build(ctx); err != nil {
		return "", err
	}
	// The loaders need to know which GPUs each library serves.
	libraries, err := p.planLibraries(ctx, bundle.Options{Thin: p.thinOptions(ctx), Output: p.shown(p.DistDir), Each: true})
	if err != nil {
		return "", err
	}

	scratch, err := spool.New()
	if err != nil {
		return "", err
	}
	defer scratch.Close()
	packer := wheelPacker{project: p, spool: scratch, table: table}
	packed, err := packer.fat(ctx, libraries)
	if err == nil && editable {
		err = packer.makeEditable(ctx, packed)
	}
	if err != nil {
		return "", p.At("wheel", err)
	}
	file := filepath.Join(dir, packed.Name.String())
	return file, packed.Dated(date).Archive().WriteFile(ctx, file)
}

// BuildSdist packs a project's sources, and returns the archive's path in dir. It needs no compiler.
func BuildSdist(ctx context.Context, opts Project, dir string) (string, error) {
	date, err := wheel.SourceDate()
	if err != nil {
		return "", &bundle.UsageError{Err: err}
	}
	m, table, err := loadPackaging(ctx, opts)
	if err != nil {
		return "", err
	}
	files, err := m.SourceFiles(table)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return "", err
	}
	return wheel.WriteSdist(ctx, table.Project, m.Dir, files, date, dir)
}

// loadPackaging reads and judges what a manifest says of its wheels.
func loadPackaging(ctx context.Context, opts Project) (*manifest.Manifest, *manifest.Packaging, error) {
	m, err := manifest.Load(cmp.Or(opts.Manifest, manifest.FileName), manifest.HostTarget())
	if err != nil {
		return nil, nil, err
	}
	table, err := m.Packaging()
	if err != nil {
		return nil, nil, err
	}
	classifiers := table.Project.Classifiers
	if len(classifiers) == 0 || wheel.IsPrivate(classifiers) {
		return m, table, nil
	}
	known := python.Classifiers(ctx, cmp.Or(opts.Python, m.Python))
	for _, classifier := range classifiers {
		if known != nil && !slices.Contains(known, classifier) {
			return nil, nil, fmt.Errorf("%s: PyPI has no classifier %q; correct it or, if it is new, upgrade the package trove-classifiers",
				filepath.Join(filepath.Dir(m.Path), manifest.PyprojectName), classifier)
		}
	}
	return m, table, nil
}
