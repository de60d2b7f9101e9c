package compat

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

// A release is a version of CUDA or of the PTX ISA.
type release struct{ major, minor int }

func (r release) String() string { return fmt.Sprintf("%d.%d", r.major, r.minor) }

func (r release) compare(o release) int {
	return cmp.Or(cmp.Compare(r.major, o.major), cmp.Compare(r.minor, o.minor))
}

// history is the "PTX Release History" of NVIDIA's PTX ISA manual, version 9.4:
// the first toolkit and driver branch for each ISA, and the GPUs that came with it.
var history = []struct {
	isa, cuda release
	driver    int
	gpus      []int
}{
	{release{3, 0}, release{4, 1}, 285, nil},
	{release{3, 0}, release{4, 2}, 295, []int{30}},
	{release{3, 1}, release{5, 0}, 302, []int{35}},
	{release{3, 2}, release{5, 5}, 319, nil},
	{release{4, 0}, release{6, 0}, 331, []int{32, 50}},
	{release{4, 1}, release{6, 5}, 340, []int{37, 52}},
	{release{4, 2}, release{7, 0}, 346, []int{53}},
	{release{4, 3}, release{7, 5}, 352, nil},
	{release{5, 0}, release{8, 0}, 361, []int{60, 61, 62}},
	{release{6, 0}, release{9, 0}, 384, []int{70}},
	{release{6, 1}, release{9, 1}, 387, []int{72}},
	{release{6, 2}, release{9, 2}, 396, nil},
	{release{6, 3}, release{10, 0}, 400, []int{75}},
	{release{6, 4}, release{10, 1}, 418, nil},
	{release{6, 5}, release{10, 2}, 440, nil},
	{release{7, 0}, release{11, 0}, 445, []int{80}},
	{release{7, 1}, release{11, 1}, 455, []int{86}},
	{release{7, 2}, release{11, 2}, 460, nil},
	{release{7, 3}, release{11, 3}, 465, nil},
	{release{7, 4}, release{11, 4}, 470, []int{87}},
	{release{7, 5}, release{11, 5}, 495, nil},
	{release{7, 6}, release{11, 6}, 510, nil},
	{release{7, 7}, release{11, 7}, 515, nil},
	{release{7, 8}, release{11, 8}, 520, []int{89, 90}},
	{release{8, 0}, release{12, 0}, 525, nil},
	{release{8, 1}, release{12, 1}, 530, nil},
	{release{8, 2}, release{12, 2}, 535, nil},
	{release{8, 3}, release{12, 3}, 545, nil},
	{release{8, 4}, release{12, 4}, 550, nil},
	{release{8, 5}, release{12, 5}, 555, nil},
	// CUDA 12.7 was a driver with no toolkit, so its GPUs are listed with 12.8.
	{release{8, 6}, release{12, 7}, 565, nil},
	{release{8, 7}, release{12, 8}, 570, []int{100, 101, 120}},
	{release{8, 8}, release{12, 9}, 575, []int{103, 121}},
	{release{9, 0}, release{13, 0}, 580, []int{88, 110}},
	{release{9, 1}, release{13, 1}, 590, nil},
	{release{9, 2}, release{13, 2}, 595, nil},
	{release{9, 3}, release{13, 3}, 610, nil},
	{release{9, 4}, release{13, 4}, 615, []int{107}},
	// The ISA is what nvcc 13.5 writes, and the branch is the one that came with that toolkit.
	{release{9, 5}, release{13, 5}, 620, nil},
}

// majorDrivers is from NVIDIA's "Minor Version Compatibility": cubins from any
// toolkit of a major version run on its first driver. PTX does not.
var majorDrivers = map[int]int{11: 450, 12: 525, 13: 580}

// OldestDriver returns the first driver that runs what a major release of CUDA builds, or 0 if that is not known.
func OldestDriver(cudaMajor int) int { return majorDrivers[cudaMajor] }

// zstdDriver came with CUDA 12.4.
const zstdDriver = 550

// groupDriver came with CUDA 13.4, whose nvcc was the first to write concatenated entries.
const groupDriver = 615

// A driverNeed is one lower limit on the driver's branch.
type driverNeed struct {
	branch int
	why    string
}

func (e *Evidence) driverNeeds() (needs []driverNeed) {
	isa := e.isa()
	if isa.major > 0 {
		needs = append(needs, isaNeed(isa))
	}
	if e.toolkit.major > 0 {
		needs = append(needs, toolkitNeed(e.toolkit))
	}
	for _, entry := range e.TileIR {
		if need := tileNeed(entry.Entry); !slices.Contains(needs, need) {
			needs = append(needs, need)
		}
	}
	loaded := slices.Concat(e.Cubins, e.Linked, e.PTX, e.TileIR)
	if slices.ContainsFunc(loaded, func(entry scan.Loaded) bool { return entry.Group != 0 }) {
		why := fmt.Sprintf("concatenated entries (nvcc --concat) came with driver %d (CUDA 13.4), and an older one may not read them", groupDriver)
		needs = append(needs, driverNeed{groupDriver, why})
	}
	zstd := func(entry scan.Loaded) bool { return entry.Compression == fatbin.Zstd }
	if slices.ContainsFunc(loaded, zstd) {
		needs = append(needs, driverNeed{zstdDriver, fmt.Sprintf("its zstd compression needs driver %d (CUDA 12.4) or newer", zstdDriver)})
	}
	return needs
}

// toolkitNeed is for a cubin. Before CUDA 11, each toolkit needed its own driver.
func toolkitNeed(toolkit release) driverNeed {
	branch, ok := majorDrivers[toolkit.major]
	for _, h := range history {
		if !ok && h.cuda.compare(toolkit) >= 0 {
			branch, ok = h.driver, true
		}
	}
	if !ok {
		last := history[len(history)-1]
		return driverNeed{last.driver + 1, fmt.Sprintf("it was built by CUDA %v, which is newer than cuthin's table, and needs a driver after %d", toolkit, last.driver)}
	}
	return driverNeed{branch, fmt.Sprintf("it was built by CUDA %v, which needs driver %d or newer", toolkit, branch)}
}

func isaNeed(isa release) driverNeed {
	for _, h := range history {
		if h.isa.compare(isa) >= 0 {
			return driverNeed{h.driver, fmt.Sprintf("PTX ISA %v needs driver %d (CUDA %v) or newer", isa, h.driver, h.cuda)}
		}
	}
	last := history[len(history)-1]
	return driverNeed{last.driver + 1, fmt.Sprintf("PTX ISA %v is newer than cuthin's table, and needs a driver after %d (CUDA %v)", isa, last.driver, last.cuda)}
}

// tileNeed is for Tile IR. Its version is a release of CUDA, from 13.1 on, in the two bytes of the entry's major version.
func tileNeed(e fatbin.Entry) driverNeed {
	version := release{int(e.Major >> 8), int(e.Major & 0xff)}
	if first := (release{13, 1}); version.compare(first) < 0 {
		version = first
	}
	for _, h := range history {
		if h.cuda.compare(version) >= 0 {
			return driverNeed{h.driver, fmt.Sprintf("Tile IR %v needs driver %d or newer", version, h.driver)}
		}
	}
	last := history[len(history)-1]
	return driverNeed{last.driver + 1, fmt.Sprintf("Tile IR %v is newer than cuthin's table, and needs a driver after %d", version, last.driver)}
}

// toolkits returns the first and the last toolkit that build for a. Either is zero if none is known.
func toolkits(a fatbin.Arch) (first, last release) {
	for _, h := range history {
		if slices.Contains(h.gpus, a.Number) {
			first = h.cuda
		}
	}
	if since, ok := map[fatbin.Suffix]release{fatbin.Specific: {12, 0}, fatbin.Family: {12, 9}}[a.Suffix]; ok && since.compare(first) > 0 {
		first = since
	}
	switch {
	case a.Number < 35:
		last = release{10, 2}
	case a.Number < 50:
		last = release{11, 8}
	case a.Number < 75, a.Number == 101:
		last = release{12, 9}
	}
	return first, last
}
