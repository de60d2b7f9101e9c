// Package serve answers which GPUs a file, or a whole package, serves.
package serve

import (
	"io"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
	"github.com/cuthin/cuthin/internal/device/stamp"
)

// A Reach is what every GPU, future ones too, gets from some files. It holds
// nothing of the files themselves. The zero value is the reach of no file.
type Reach struct {
	// Lost holds the GPUs that lost kernels when one of the files was thinned.
	Lost stamp.Set
	// Incomplete holds the GPUs that some fatbin has nothing for, whether or not it ever had.
	Incomplete stamp.Set
	// Stamped is set if any of the files has a stamp.
	Stamped bool

	// fatbins counts them by the GPUs that they may run on.
	fatbins map[stamp.Set]int
}

// Of returns the reach of a file. If its stamp cannot be read, each GPU that
// may have lost kernels is taken to have lost them.
func Of(f *scan.File) Reach {
	r := Reach{Stamped: f.Stamp != nil, fatbins: map[stamp.Set]int{}}
	for _, o := range offers(f, nil) {
		if f.Bare == nil {
			r.Incomplete = r.Incomplete.Or(everyGPU.Without(o.loaded))
		}
		if o.unknown {
			o.fits = everyGPU
		}
		r.fatbins[o.fits]++
	}
	switch {
	case f.Stamp == nil:
	case f.Stamp.Err != nil:
		r.Lost = r.Incomplete
	default:
		r.Lost = f.Stamp.Lost
	}
	return r
}

// A Variant is a thinned file that need not have been written, such as a thin.Plan.
type Variant interface {
	io.ReaderAt
	Size() int64
	Lost(gpu fatbin.Arch) bool
}

// OfVariant is [Of] for a variant, which knows what it lost even if it is of a kind that has no stamp.
func OfVariant(v Variant) (Reach, error) {
	f, err := scan.Open(v, v.Size())
	if err != nil {
		return Reach{}, err
	}
	r := Of(f)
	r.Lost = r.Lost.Or(stamp.Where(v.Lost))
	return r, nil
}

// Add takes in the reach of more files.
func (r *Reach) Add(more Reach) {
	r.Lost = r.Lost.Or(more.Lost)
	r.Incomplete = r.Incomplete.Or(more.Incomplete)
	r.Stamped = r.Stamped || more.Stamped
	if r.fatbins == nil {
		r.fatbins = map[stamp.Set]int{}
	}
	for gpus, n := range more.fatbins {
		r.fatbins[gpus] += n
	}
}

// Fatbins counts those that may run on gpu.
func (r Reach) Fatbins(gpu fatbin.Arch) (count int) {
	for gpus, n := range r.fatbins {
		if gpus.Has(gpu) {
			count += n
		}
	}
	return count
}

// An Answer says how a GPU fares with some files.
type Answer int

const (
	// NeverServed says that thinning took nothing from the GPU, but the files were not built for it.
	NeverServed Answer = iota
	// LostKernels says that thinning took kernels that the GPU had.
	LostKernels
	// Served says that the files do on the GPU all that they can.
	Served
)

// A Purpose is what some files were made for, before any thinning.
type Purpose struct {
	// Fatbins is how many must run on a GPU. Not all can be asked for, since
	// NVIDIA's libraries have fatbins for one architecture only. Nor is one
	// enough, since a stray PTX file runs on GPUs that the rest does not.
	Fatbins int
	// LeftOut, if set, counts the fatbins that are not meant for a GPU. They count as if they ran.
	LeftOut func(gpu fatbin.Arch) int
}

// PurposeOf returns the purpose of files that were made for some GPUs: to run as much as on the worst served of those.
func PurposeOf(gpus []fatbin.Arch, reach func(gpu fatbin.Arch) Reach, leftOut func(gpu fatbin.Arch) int) Purpose {
	p := Purpose{LeftOut: leftOut}
	var counts []int
	for _, gpu := range gpus {
		counts = append(counts, p.count(reach(gpu), gpu))
	}
	if counts != nil {
		p.Fatbins = slices.Min(counts)
	}
	return p
}

func (p Purpose) count(r Reach, gpu fatbin.Arch) int {
	if p.LeftOut == nil {
		return r.Fatbins(gpu)
	}
	return r.Fatbins(gpu) + p.LeftOut(gpu)
}

// Ask returns how gpu fares. With the zero Purpose, one fatbin that runs is enough to serve it.
func (r Reach) Ask(gpu fatbin.Arch, p Purpose) Answer {
	switch {
	case r.Lost.Has(gpu):
		return LostKernels
	case p.count(r, gpu) < max(p.Fatbins, 1):
		return NeverServed
	}
	return Served
}
