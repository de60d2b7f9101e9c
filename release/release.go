// Package release turns a manifest, cuthin.toml, into what is shipped.
//
// [Build] makes the fat libraries, which hold the code of every GPU. [Make] goes
// on to write a thin variant of each for each GPU, the loaders that choose among
// them, a record of it all and, if asked, Python wheels. Neither needs a GPU.
package release

import (
	"context"
	"path"
	"slices"

	"github.com/cuthin/cuthin/bundle"
	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/build/opencl"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/thin"
)

// Options say what [Make] releases.
type Options struct {
	Project
	// Wheels also packages each variant as a Python wheel, as the manifest's [wheel] table says.
	Wheels bool
	// Pythons are interpreters, as in Project.Python, to make wheels for in turn. dist keeps the last one's libraries.
	Pythons []string
	// Target is "linux-arm64" to release for that from another Linux. The default is this machine.
	Target string
}

// A Result is what [Make] wrote.
type Result struct {
	Record
	// Dir is the dist folder, from which the record's paths lead.
	Dir string `json:"-"`
	// Wheels is nil unless they were asked for.
	Wheels *bundle.WheelResult `json:"wheels,omitempty"`
}

// Make builds as [Build] does, then thins each library into dist/sm_XX for every
// GPU. No variant is written until all have been planned and judged. Files of an
// earlier release that this one lacks are removed, and so are wheels of other code.
func Make(ctx context.Context, opts Options) (*Result, error) {
	projects, err := openForEachPython(ctx, opts)
	if err != nil {
		return nil, err
	}
	if opts.Wheels {
		if _, _, err := loadPackaging(ctx, opts.Project); err != nil { // before a long build
			return nil, err
		}
	}
	unlock, err := projects[0].lock(ctx)
	if err != nil {
		return nil, err
	}
	defer unlock()
	var result *Result
	for _, p := range projects {
		earlier := result
		if result, err = p.release(ctx, opts.Wheels); err != nil {
			return nil, err
		}
		result.addEarlierWheels(earlier)
	}
	return result, nil
}

// release builds, and fills dist. The caller holds the project's lock.
func (p *project) release(ctx context.Context, wheels bool) (*Result, error) {
	maxSize, err := p.sizeLimit("max_size", p.MaxSize)
	if err != nil {
		return nil, err
	}
	if _, err := p.build(ctx); err != nil {
		return nil, err
	}

	result := &Result{Dir: p.shown(p.DistDir)}
	thinning := bundle.Options{Thin: p.thinOptions(ctx), Output: result.Dir, Each: true, MaxSize: maxSize}
	libraries, err := p.planLibraries(ctx, thinning)
	if err != nil {
		return nil, err
	}
	programs, err := p.planPrograms(ctx, thinning, libraries)
	if err != nil {
		return nil, err
	}
	formerRelease := p.releaseSum()
	// release.json and SHA256SUMS are absent until every variant is written.
	result.Record = p.describe(libraries)
	result.Programs = p.describePrograms(programs)
	if err := result.clear(result.Dir); err != nil {
		return nil, err
	}
	for _, l := range slices.Concat(libraries, programs) {
		p.noticeFatOnly(l)
		if err := l.write(ctx, thinning); err != nil {
			return nil, err
		}
	}
	if err := result.write(result.Dir); err != nil {
		return nil, err
	}
	if err := p.removeStaleWheels(formerRelease, wheels); err != nil {
		return nil, err
	}
	if wheels {
		if result.Wheels, err = p.wheels(ctx, thinning.Thin, libraries); err != nil {
			return nil, err
		}
	}
	return result, nil
}

// sizeLimit reads the size that the manifest gives at key. None is 0.
func (p *project) sizeLimit(key, text string) (int64, error) {
	var size phrase.Size
	if text == "" {
		return 0, nil
	}
	if err := size.UnmarshalText([]byte(text)); err != nil {
		return 0, p.At(key, err)
	}
	return int64(size), nil
}

func (p *project) thinOptions(ctx context.Context) thin.Options {
	compressions := map[string]fatbin.Compression{"": fatbin.Raw, "zstd": fatbin.Zstd, "lz4": fatbin.LZ4}
	opts := thin.Options{Targets: p.arch, KeepPTX: p.KeepPTX, Deep: p.Deep, Compress: compressions[p.Compress]}
	opts.AllowUnserved = p.hasGaps()
	if p.Precompile {
		opts.Precompile = bundle.Precompiler(ctx, p.opts.Observer)
	}
	return opts
}

// describe returns release.json, but for sizes and sums.
func (p *project) describe(libraries []*libraryRelease) Record {
	record := Record{Format: recordFormat, Target: p.targetName(), Arch: phrase.Strings(p.arch), Libraries: []Library{}, OpenCL: p.describeOpenCL()}
	if p.tools != nil {
		record.CUDA = p.tools.CUDAVersion()
	} else if p.openCL.cuda != nil {
		record.CUDA = p.openCL.cuda.Version
	}
	for _, l := range libraries {
		record.Libraries = append(record.Libraries, l.describe())
	}
	return record
}

func (p *project) describeOpenCL() (programs []Program) {
	for _, b := range p.openCL.binaries {
		if len(programs) == 0 || programs[len(programs)-1].Name != b.program.Name {
			programs = append(programs, Program{Name: b.program.Name, Format: string(b.program.Format)})
		}
		entry := fatbin.Entry{Kind: fatbin.Cubin, Arch: b.gpu}
		if b.program.Format == opencl.PTX {
			entry.Kind = fatbin.PTX
		}
		last := &programs[len(programs)-1]
		last.Variants = append(last.Variants, Variant{
			Name: b.gpu.String(), Path: path.Join(b.gpu.String(), b.program.FileName()), Serves: servedGPUs(p.arch, entry.RunsOn),
		})
	}
	return programs
}

// servedGPUs returns those that serves holds for, of the known GPUs and the list's own.
func servedGPUs(list fatbin.List, serves func(fatbin.Arch) bool) []fatbin.Arch {
	gpus := slices.Compact(slices.SortedFunc(slices.Values(append(fatbin.Known(), list.GPUs()...)), fatbin.Arch.Compare))
	return slices.DeleteFunc(gpus, func(gpu fatbin.Arch) bool { return !serves(gpu) })
}
