// Package compat tells a user how device code fares on a GPU: what runs, why,
// with which driver, and what to build instead.
package compat

import (
	"cmp"
	"debug/elf"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/scan"
)

// A Verdict sums up what a GPU gets. The values appear in JSON.
type Verdict string

const (
	Native  Verdict = "native"  // a cubin from every container
	JIT     Verdict = "jit"     // something from every container, and from some only PTX
	Partial Verdict = "partial" // nothing from some containers
	Nothing Verdict = "nothing"
	// Unjudged code is neither a cubin nor PTX, and may or may not run.
	Unjudged Verdict = "unjudged"
)

// Words returns the verdict as it is printed.
func (v Verdict) Words() string {
	switch v {
	case JIT:
		return "JIT"
	case Nothing:
		return "nothing runs"
	}
	return string(v)
}

// VerdictOf returns what gpu gets from some files, taken together.
func VerdictOf(gpu fatbin.Arch, files ...*scan.File) Verdict {
	var c Containers
	for _, f := range files {
		c.add(f.Service(gpu))
	}
	return c.verdict()
}

// Containers counts a file's containers by what a GPU gets from them.
type Containers struct {
	Native   int `json:"native"`
	JIT      int `json:"jit"`
	Unjudged int `json:"unjudged"`
	Nothing  int `json:"nothing"`
}

func (c *Containers) add(s scan.Service) {
	*c = Containers{c.Native + s.Native, c.JIT + s.JIT, c.Unjudged + s.Unjudged, c.Nothing + s.Unserved}
}

func (c Containers) total() int { return c.Native + c.JIT + c.Unjudged + c.Nothing }

func (c Containers) verdict() Verdict {
	switch {
	case c.Nothing == c.total():
		return Nothing
	case c.Nothing > 0:
		return Partial
	case c.JIT > 0:
		return JIT
	case c.Native > 0:
		return Native
	}
	return Unjudged
}

// A Finding is how one file fares on one GPU.
type Finding struct {
	GPU        fatbin.Arch `json:"gpu"`
	Verdict    Verdict     `json:"verdict"`
	Reasons    []string    `json:"reasons"`
	Containers Containers  `json:"containers"`
	// PTXSize is how much PTX the driver would compile, as it is stored.
	PTXSize    int64  `json:"ptx_size"`
	PTXVersion string `json:"ptx_version,omitempty"`
	// MinDriver is the oldest driver branch that reads the code, if the code sets a limit.
	MinDriver int `json:"min_driver,omitempty"`
	// Precompile is set if thin --precompile would spare the GPU some compiling.
	Precompile bool `json:"precompile"`
}

// evidence is what a finding rests on.
type evidence struct {
	gpu        fatbin.Arch
	containers Containers
	// cubins and ptx are what the GPU loads; misfits is all that the containers hold where it loads nothing.
	cubins, ptx, misfits []fatbin.Image
	// doubted is set if a cubin would have to pass between Tegra and desktop parts.
	doubted    bool
	precompile bool

	// Of a bare cubin.
	toolkit     release
	relocatable bool
}

// Judge returns how a file that holds device code fares on gpu. It prints sizes with size.
func Judge(f *scan.File, gpu fatbin.Arch, size func(int64) string) (Finding, error) {
	e := evidence{gpu: gpu}
	for leaf := range f.Leaves() {
		if err := e.gather(leaf); err != nil {
			return Finding{}, err
		}
	}
	found := Finding{GPU: gpu, Verdict: e.containers.verdict(), Containers: e.containers, Precompile: e.precompile}
	for _, im := range e.ptx {
		found.PTXSize += im.Size
	}
	if len(e.ptx) > 0 {
		found.PTXVersion = e.isa().String()
	}
	found.Reasons = e.reasons(size(found.PTXSize))
	if needs := e.driverNeeds(); len(needs) > 0 {
		newest := slices.MaxFunc(needs, func(a, b driverNeed) int { return cmp.Compare(a.branch, b.branch) })
		found.MinDriver, found.Reasons = newest.branch, append(found.Reasons, newest.why)
	}
	return found, nil
}

func (e *evidence) gather(f *scan.File) (err error) {
	service := f.Service(e.gpu)
	e.containers.add(service)
	e.ptx = append(e.ptx, service.PTX...)
	if f.Bare != nil {
		e.weigh([]fatbin.Image{*f.Bare})
		e.relocatable = f.Format == scan.Cubin && f.ELF.Type() == elf.ET_REL
		e.toolkit.major, e.toolkit.minor, err = f.Toolkit()
		return err
	}
	linked, _ := f.DeviceLink(e.gpu)
	for r, c := range f.Containers() {
		if linked && r.Role == scan.Relocatable {
			continue
		}
		e.weigh(c.Images)
		if !e.precompile && f.Unsupported == nil {
			jit, err := f.JIT(r, c, e.gpu)
			if err != nil {
				return err
			}
			e.precompile = jit != nil && jit.Obstacle == ""
		}
	}
	return nil
}

// weigh records what the GPU loads from one container.
func (e *evidence) weigh(images []fatbin.Image) {
	if len(fatbin.List{{Arch: e.gpu}}.Needs(images)) == 0 {
		e.misfits = append(e.misfits, images...)
	}
	for _, i := range fatbin.Loads(images, e.gpu) {
		if images[i].Kind == fatbin.Cubin {
			e.cubins = append(e.cubins, images[i])
			e.doubted = e.doubted || !scan.SurelyNative(images, e.gpu)
		}
	}
}

// isa returns the newest PTX version that the driver would meet.
func (e *evidence) isa() (newest release) {
	for _, im := range e.ptx {
		if v := (release{int(im.Major), int(im.Minor)}); v.compare(newest) > 0 {
			newest = v
		}
	}
	return newest
}
