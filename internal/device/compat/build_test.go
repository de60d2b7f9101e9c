package compat

import (
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/scan"
)

func parse(t *testing.T, text string) fatbin.List {
	t.Helper()
	list, err := fatbin.Parser{}.Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return list
}

func TestShortest(t *testing.T) {
	for _, c := range []struct{ gpus, cmake, torch, toolkit string }{
		{"P100,V100,A100", "60-real;70-real;80-real", "6.0;7.0;8.0", "CUDA 11.0 to 12.9"},
		{"A100,RTX 3090,L4", "80-real", "8.0", "CUDA 11.0 or newer"},
		{"86,89", "86-real", "8.6", "CUDA 11.1 or newer"},
		{"80,87,89", "80-real;87-real", "8.0;8.7", "CUDA 11.4 or newer"},
		{"87,89", "87-real;89-real", "8.7;8.9", "CUDA 11.8 or newer"},
		{"90,90a", "90a-real", "9.0a", "CUDA 12.0 or newer"},
		{"100a,103", "100a-real;103-real", "10.0a;10.3", "CUDA 12.9 or newer"},
		{"61,100f,103", "61-real;100f-real", "6.1;10.0f", "CUDA 12.9"},
		{"8.0+PTX", "80", "8.0+PTX", "CUDA 11.0 or newer"},
		{"8.0,8.6+PTX", "80-real;86-virtual", "8.0;8.6+PTX", "CUDA 11.1 or newer"},
		{"compute_75", "75", "7.5+PTX", "CUDA 10.0 or newer"},
		{"K80,B200", "37-real;100-real", "3.7;10.0", "two toolkits, since sm_37 ends with CUDA 11.8 and sm_100 starts with 12.8"},
		{"sm_150", "150-real", "15.0", "a toolkit that knows sm_150"},
	} {
		b := Shortest(parse(t, c.gpus))
		if b.CMake != c.cmake || b.Torch != c.torch || b.Toolkit != c.toolkit {
			t.Errorf("%s: got %+v", c.gpus, b)
		}
	}
}

// For any three GPUs, the flags serve them all, and none can be left out.
func TestShortestIsEnoughAndNoMore(t *testing.T) {
	known := fatbin.Known()[7:] // from Pascal on, which is enough and quicker
	for i := range known {
		for j := range i {
			for k := range j {
				gpus := []fatbin.Arch{known[k], known[j], known[i]}
				list := fatbin.List{{Arch: gpus[0], Cubin: true}, {Arch: gpus[1], Cubin: true}, {Arch: gpus[2], Cubin: true}}
				var cubins []fatbin.Entry
				for _, target := range parse(t, strings.Join(Shortest(list).Gencode, " ")) {
					cubins = append(cubins, fatbin.Entry{Kind: fatbin.Cubin, Arch: target.Arch})
				}
				serves := func(cubins []fatbin.Entry) bool {
					return !slices.ContainsFunc(gpus, func(gpu fatbin.Arch) bool { return !scan.SurelyNative(cubins, gpu) })
				}
				if !serves(cubins) {
					t.Fatalf("%v do not serve %v", cubins, gpus)
				}
				for n := range cubins {
					if serves(slices.Delete(slices.Clone(cubins), n, n+1)) {
						t.Fatalf("%v of %v is not needed for %v", cubins[n], cubins, gpus)
					}
				}
			}
		}
	}
}
