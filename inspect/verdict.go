package inspect

import (
	"context"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/compat"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// A Verdict sums up what a GPU gets. The values appear in JSON.
type Verdict string

const (
	Native  Verdict = "native"  // a cubin from every fatbin
	JIT     Verdict = "jit"     // something from every fatbin, and from some only PTX
	Partial Verdict = "partial" // nothing from some fatbins
	Nothing Verdict = "nothing"
	// Unjudged says that some fatbin offers neither a cubin nor PTX, but other code that may run.
	Unjudged Verdict = "unjudged"
)

// verdictOf returns what gpu gets from some files, taken together.
func verdictOf(gpu fatbin.Arch, files ...*scan.File) Verdict {
	var counts FatbinCounts
	for _, f := range files {
		counts.add(compat.CoverageOf(f, gpu))
	}
	return counts.verdict()
}

// FatbinCounts counts a file's fatbins by what a GPU gets from them.
type FatbinCounts struct {
	Native   int `json:"native"`
	JIT      int `json:"jit"`
	Unjudged int `json:"unjudged"`
	Nothing  int `json:"nothing"`
}

func (c *FatbinCounts) add(s scan.Coverage) {
	*c = FatbinCounts{c.Native + s.Native, c.JIT + s.JIT, c.Unjudged + s.Unjudged, c.Nothing + s.Unserved}
}

// verdict follows the fatbin that fares worst.
func (c FatbinCounts) verdict() Verdict {
	switch {
	case c.Native+c.JIT+c.Unjudged == 0:
		return Nothing
	case c.Nothing > 0:
		return Partial
	case c.Unjudged > 0:
		return Unjudged
	case c.JIT > 0:
		return JIT
	}
	return Native
}

// A Finding is how one file fares on one GPU.
type Finding struct {
	GPU     fatbin.Arch  `json:"gpu"`
	Verdict Verdict      `json:"verdict"`
	Reasons []string     `json:"reasons"`
	Fatbins FatbinCounts `json:"fatbins"`
	// Lost is set if thinning took kernels that the GPU had in this file.
	Lost bool `json:"lost,omitempty"`
	// PTXSize is how much PTX the driver would compile, as it is stored.
	PTXSize    int64  `json:"ptx_size"`
	PTXVersion string `json:"ptx_version,omitempty"`
	// MinDriver is the oldest driver branch that reads the code, if the code sets a limit.
	MinDriver int `json:"min_driver,omitempty"`
	// Precompile is set if compiling ahead of time would spare the driver some work.
	Precompile bool `json:"precompile"`
}

// find returns how a file that holds device code fares on gpu.
func find(ctx context.Context, f *scan.File, gpu fatbin.Arch, openCubins bool) (Finding, error) {
	e, err := compat.Judge(ctx, f, gpu, openCubins)
	if err != nil {
		return Finding{}, err
	}
	found := Finding{GPU: gpu, Reasons: e.Reasons, PTXSize: e.PTXSize, PTXVersion: e.PTXVersion, MinDriver: e.MinDriver, Precompile: e.Precompile}
	found.Fatbins.add(e.Coverage)
	found.Verdict = found.Fatbins.verdict()
	return found, nil
}
