package oci

import (
	"fmt"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/stamp"
)

// NVIDIA's container runtime starts an image only if each of its GPUs meets every variable called NVIDIA_REQUIRE_*.
// A space means "or", and a comma "and". arch is the compute capability, and is compared number by number:
//
//	arch=8.0 arch>=8.6,arch<8.7 arch>=12.0
//
// This is from the sources of libnvidia-container (src/cli/dsl.c) and of the container toolkit (internal/requirements).
const requireVariable = "NVIDIA_REQUIRE_CUTHIN"

var everyGPU = stamp.Where(func(fatbin.Arch) bool { return true })

// requirementOf returns the one that admits just these GPUs.
func requirementOf(gpus stamp.Set) string {
	capability := func(gpu fatbin.Arch) string { return fmt.Sprintf("%d.%d", gpu.Major(), gpu.Minor()) }
	var ranges []string
	for _, first := range gpus.GPUs() {
		if gpus.Has(fatbin.Arch{Number: first.Number - 1}) {
			continue
		}
		end := first
		for gpus.Has(end) {
			end.Number++
		}
		switch {
		case !everyGPU.Has(end):
			ranges = append(ranges, "arch>="+capability(first))
		case end.Number == first.Number+1:
			ranges = append(ranges, "arch="+capability(first))
		default:
			ranges = append(ranges, "arch>="+capability(first)+",arch<"+capability(end))
		}
	}
	return strings.Join(ranges, " ")
}

// admittedBy is the inverse of [requirementOf]. ok is false for a text that it would not write.
func admittedBy(requirement string) (gpus stamp.Set, ok bool) {
	for term := range strings.FieldsSeq(requirement) {
		var major, minor, endMajor, endMinor int
		n, _ := fmt.Sscanf(term, "arch>=%d.%d,arch<%d.%d", &major, &minor, &endMajor, &endMinor) // the end checks it all
		if n == 0 {
			fmt.Sscanf(term, "arch=%d.%d", &major, &minor)
			endMajor, endMinor = major, minor+1
		}
		isOpen := n == 2
		gpus = gpus.Or(stamp.Where(func(gpu fatbin.Arch) bool {
			return gpu.Number >= 10*major+minor && (isOpen || gpu.Number < 10*endMajor+endMinor)
		}))
	}
	return gpus, requirement != "" && requirementOf(gpus) == requirement
}
