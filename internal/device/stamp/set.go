package stamp

import (
	"github.com/cuthin/cuthin/fatbin"
)

// gpuLimit is one more than the highest number that can be given for a GPU.
const gpuLimit = 1000

// word is how many bytes of a set are worked on at once.
const word = 8

// A Set is a set of GPUs, among them those that do not exist yet. It has a bit
// for each architecture's number, lowest first.
type Set [gpuLimit / 8]byte

// SetOf returns the set of some GPUs.
func SetOf(gpus ...fatbin.Arch) (s Set) {
	for _, gpu := range gpus {
		if gpu.Number >= 0 && gpu.Number < gpuLimit {
			s[gpu.Number/8] |= 1 << (gpu.Number % 8)
		}
	}
	return s
}

// Where returns the set of the GPUs that pass a test.
func Where(test func(gpu fatbin.Arch) bool) (s Set) {
	for n := range gpuLimit {
		if test(fatbin.Arch{Number: n}) {
			s[n/8] |= 1 << (n % 8)
		}
	}
	return s
}

// Has reports whether gpu is in the set.
func (s Set) Has(gpu fatbin.Arch) bool {
	return gpu.Number >= 0 && gpu.Number < gpuLimit && s[gpu.Number/8]&(1<<(gpu.Number%8)) != 0
}

// Empty reports whether the set has no GPU.
func (s Set) Empty() bool { return s == Set{} }

// Or returns the GPUs that are in either set.
func (s Set) Or(other Set) Set {
	for i := 0; i < len(s); i += word {
		at := min(i, len(s)-word) // the last word overlaps the one before
		le.PutUint64(s[at:], le.Uint64(s[at:])|le.Uint64(other[at:]))
	}
	return s
}

// And returns the GPUs that are in both sets.
func (s Set) And(other Set) Set { return s.Without(s.Without(other)) }

// Without returns the GPUs that are not in the other set.
func (s Set) Without(other Set) Set {
	for i := 0; i < len(s); i += word {
		at := min(i, len(s)-word)
		le.PutUint64(s[at:], le.Uint64(s[at:])&^le.Uint64(other[at:]))
	}
	return s
}

// GPUs lists the set, oldest first.
func (s Set) GPUs() []fatbin.Arch {
	gpus := []fatbin.Arch{}
	for n := range gpuLimit {
		gpu := fatbin.Arch{Number: n}
		if s.Has(gpu) {
			gpus = append(gpus, gpu)
		}
	}
	return gpus
}

// Known lists those of the set that are in cuthin's table of GPUs.
func (s Set) Known() []fatbin.Arch { return s.And(SetOf(fatbin.Known()...)).GPUs() }

// HasFuture reports whether the set has the GPUs that are newer than all code.
func (s Set) HasFuture() bool { return s.Has(fatbin.Arch{Number: gpuLimit - 1}) }
