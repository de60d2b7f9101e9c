package inspect

import (
	"cmp"
	"maps"
	"slices"

	"github.com/cuthin/cuthin/internal/device/scan"
)

// A HIPCode is all the code objects for one of AMD's GPUs. They are never thinned.
type HIPCode struct {
	// Target is as in gfx90a:xnack+, or "unknown" for code that could not be read.
	Target  string `json:"target"`
	Objects int    `json:"objects"`
	// Size is as stored. A compressed bundle is shared out by the objects' plain sizes.
	Size int64 `json:"size"`
}

// hipOf sums the HIP code of some files by target, with gfx906 before gfx1030.
func hipOf(files ...*scan.File) []HIPCode {
	sums := map[string]HIPCode{}
	for _, f := range files {
		for _, code := range f.Unthinned.HIP {
			sum := sums[code.Target]
			sums[code.Target] = HIPCode{code.Target, sum.Objects + 1, sum.Size + code.Size}
		}
	}
	isNewer := func(c HIPCode) bool { return c.Target >= "gfx1" && c.Target < "gfx6" }
	return slices.SortedFunc(maps.Values(sums), func(a, b HIPCode) int {
		switch {
		case isNewer(a) == isNewer(b):
			return cmp.Compare(a.Target, b.Target)
		case isNewer(a):
			return 1
		}
		return -1
	})
}

// An Unopened is a package that was not looked into, and so may hold device code.
type Unopened struct {
	Path string `json:"path"`
	// Advice says what it is and how to unpack it, in words that can follow "it is".
	Advice string `json:"advice"`
}

// search completes a scan with the code outside fatbins and the file's faults, if the survey wants that.
func (s *survey) search(found *scan.File) (err error) {
	if !s.searches {
		return nil
	}
	if found.Unthinned, err = found.FindUnthinned(); err != nil {
		return err
	}
	found.Faults, err = found.FindFaults()
	return err
}

// hasCUDA reports whether there is something to judge for a GPU.
func (f *surveyed) hasCUDA() bool {
	return f.hasFatbins() || f.listed() && f.found.Unthinned.AnyCUDA()
}

func (f *surveyed) hasCode() bool { return f.hasFatbins() || f.listed() && f.found.Unthinned.Any() }

// unopened lists the packages among the files that were scanned.
func (s *survey) unopened() (packages []Unopened) {
	for _, f := range s.files {
		if f.Unopened != "" && f.err == nil && !f.hasCode() {
			packages = append(packages, Unopened{f.Path, f.Unopened})
		}
	}
	return packages
}
