package app

import (
	"context"
	"path"
	"path/filepath"
)

// wheelsDir is the folder of dist that holds the wheels.
const wheelsDir = "wheels"

// wheels packages the fat libraries, which must be built, as the [wheel] table
// says: dist/wheels gets a wheel per GPU, and dist/wheels/fat the one that they
// were thinned from. flags are the manifest's; the table has its own max_size.
func (p *project) wheels(ctx context.Context, c *Console, flags ThinFlags) (wheelReport, error) {
	table, err := p.Packaging()
	if err != nil {
		return wheelReport{}, err
	}
	if flags.MaxSize = 0; table.MaxSize != "" {
		if err := flags.MaxSize.UnmarshalText([]byte(table.MaxSize)); err != nil {
			return wheelReport{}, p.At("wheel.max_size", err)
		}
	}
	job, err := newWheelJob(ctx, c, flags)
	if err != nil {
		return wheelReport{}, err
	}
	defer job.close()

	pack := wheelPacker{wheelJob: job, table: table, cuda: p.tools.CUDAVersion()}
	fat, err := pack.fat(ctx, p.packagedLibraries())
	if err != nil {
		return wheelReport{}, p.At("wheel", err)
	}
	job.dir, job.index = p.shown(path.Join(p.DistDir, wheelsDir)), p.shown(table.Index)
	job.input, job.companion = filepath.Join(job.dir, fatVariant, fat.Name.String()), pack.loaderFor

	report, err := job.run(ctx, fat, table.Style, wheelVariants(fat, table.Style, p.arch))
	if err != nil {
		return wheelReport{}, err
	}
	archive, err := job.dated(fat).Archive()
	if err != nil {
		return wheelReport{}, err
	}
	report.InputSize = Size(archive.Size)
	_, err = writeWheel(ctx, job.input, archive)
	return report, err
}

func (p *project) packagedLibraries() (libraries []packagedLibrary) {
	for _, o := range p.libraries() {
		// A wheel has no links, and one library asks for another by its soname.
		file := o.Path
		if o.SonameLink != "" {
			file = o.SonameLink
		}
		libraries = append(libraries, packagedLibrary{name: o.Name, file: path.Base(file), source: p.shown(o.Path)})
	}
	return libraries
}
