package release

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/internal/build/manifest"
	"github.com/cuthin/cuthin/internal/pack/wheel"
	"github.com/cuthin/cuthin/internal/spool"
	"github.com/cuthin/cuthin/thin"
)

// wheelsDir is the folder of dist that holds the wheels.
const wheelsDir = "wheels"

// wheels packages the fat libraries, which must be built, as the [wheel] table
// says: dist/wheels gets a wheel per GPU, and dist/wheels/fat the one that they
// were thinned from.
func (p *project) wheels(ctx context.Context, opts thin.Options, libraries []*libraryRelease) (*bundle.WheelResult, error) {
	table, err := p.Packaging()
	if err != nil {
		return nil, err
	}
	if refusal := cmp.Or(table.Project.CheckStandards(), table.Project.CheckForPyPI()); refusal != nil && table.Style == wheel.StyleName {
		p.notice(fmt.Sprint("warning: these wheels cannot be uploaded to PyPI: ", refusal))
	}
	table.Project = p.withCUDAMark(table.Project, table.Style)
	maxSize, err := p.sizeLimit("wheel.max_size", table.MaxSize)
	if err != nil {
		return nil, err
	}
	date, err := wheel.SourceDate()
	if err != nil {
		return nil, &bundle.UsageError{Err: err}
	}
	scratch, err := spool.New()
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	packer := wheelPacker{project: p, spool: scratch, table: table}
	fat, err := packer.fat(ctx, libraries)
	if err != nil {
		return nil, p.At("wheel", err)
	}
	archive := fat.Dated(date).Archive()

	// The fat wheel stays out of dist until the thin ones are known to be good.
	staged := p.shown(path.Join(p.BuildDir, fat.Name.String()))
	if err := archive.WriteFile(ctx, staged); err != nil {
		return nil, err
	}
	defer os.Remove(staged)
	dir := p.shown(path.Join(p.DistDir, wheelsDir))
	thinning := bundle.WheelOptions{
		Thin: opts, Output: dir, Style: string(table.Style), Index: p.shown(table.Index),
		MaxSize: maxSize, Replace: packer.loadersFor, Observer: p.opts.Observer,
	}
	if p.opts.Debug && table.Index != "" {
		thinning.Index = p.shown(path.Join(p.DistDir, "index")) // the manifest's has wheels of the same names
	}
	if p.hasGaps() {
		thinning.Serves = packer.allServe
	}
	result, err := bundle.Wheels(ctx, []string{staged}, thinning)
	if err != nil {
		return nil, err
	}
	result.Input = filepath.Join(dir, fatVariant, fat.Name.String())
	if err := archive.WriteFile(ctx, result.Input); err != nil {
		return nil, err
	}
	keep := []string{result.Input}
	for i, w := range result.Wheels {
		result.Wheels[i].Input = result.Input
		keep = append(keep, w.Output)
	}
	for _, plain := range result.Plain {
		keep = append(keep, plain.Output)
	}
	for i, whole := range result.Fat {
		result.Fat[i].Input = result.Input
		keep = append(keep, whole.Output)
	}
	err = removeOldWheels(fat.Name, keep, dir, filepath.Dir(result.Input))
	if err == nil && len(result.VariantLists) > 0 {
		_, err = wheel.WriteVariantList(dir, fat.Name) // without those that have just gone
	}
	if err != nil {
		return nil, err
	}
	packaged := []string{manifest.PyprojectName}
	for _, f := range table.Files {
		packaged = append(packaged, f.Source)
	}
	return result, p.rememberOrigin(append(keep, result.VariantLists...), packaged)
}

// wheelFilesOf matches the names of a project's wheels in every style, earlier releases' too, and of its lists of variants.
func wheelFilesOf(project string) *regexp.Regexp {
	return regexp.MustCompile(`^` + strings.ReplaceAll(project, "-", "_") + `(_gpu|_sm\d+)?-.*(\.whl|-variants\.json)$`)
}

// removeOldWheels clears dirs of what earlier releases of a project left, so that all there can be uploaded.
// Those for another major of CUDA are no concern of this release.
func removeOldWheels(fat wheel.Name, keep []string, dirs ...string) error {
	ours := wheelFilesOf(fat.Project)
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return err
		}
		for _, entry := range entries {
			file := filepath.Join(dir, entry.Name())
			isOurs := ours.MatchString(entry.Name()) && cudaMarkOf(entry.Name()) == cudaMarkOf(fat.String())
			if isOurs && !slices.ContainsFunc(keep, func(kept string) bool { return kept == file || forAnotherPython(kept, file) }) {
				if err := os.Remove(file); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// forAnotherPython reports whether two files are the same wheel for two versions of CPython.
func forAnotherPython(a, b string) bool {
	x, errX := wheel.ParseName(filepath.Base(a))
	y, errY := wheel.ParseName(filepath.Base(b))
	if errX != nil || errY != nil || filepath.Dir(a) != filepath.Dir(b) {
		return false
	}
	return x.Plain() == y.Plain() && x.Label == y.Label && x.ABI != y.ABI && strings.HasPrefix(x.ABI, "cp") && strings.HasPrefix(y.ABI, "cp")
}
