package bundle

import (
	"slices"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack"
	"github.com/cuthin/cuthin/internal/pack/wheel"
)

// wheelProperty is how NVIDIA's variant provider names gpu. It has no value for sm_90a.
func wheelProperty(gpu fatbin.Arch) wheel.Property {
	return wheel.Property{Namespace: "nvidia", Feature: "sm_arch", Value: gpu.Short() + "_real"}
}

// wheelOutputs returns a wheel for each GPU of the list.
//
// NVIDIA's provider offers an 8.6 GPU the values 86_real down to 80_real. So a
// wheel that declares 80_real is also installed on every later minor, up to the
// next one that has a wheel of its own, and must keep what those GPUs load.
func wheelOutputs(fat *wheel.Wheel, style wheel.Style, list fatbin.List) (outputs []pack.Output) {
	gpus := list.GPUs()
	x86 := strings.Contains(fat.Name.Platform, "x86_64") || strings.Contains(fat.Name.Platform, "amd64")
	for _, gpu := range gpus {
		o := pack.Output{GPU: gpu.String(), Targets: list.For(gpu)}
		for next := gpu; fat.Declares(style, wheelProperty(gpu)) && next.Minor() < 9; {
			next.Number++
			if slices.Contains(gpus, next) {
				break
			}
			if !x86 || !next.IsTegra() {
				o.Later = append(o.Later, next)
			}
		}
		outputs = append(outputs, o)
	}
	return outputs
}
