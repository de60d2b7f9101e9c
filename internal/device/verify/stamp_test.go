package verify

import (
	"testing"

	"github.com/cuthin/cuthin/fatbin"
)

// Were the two to differ for any GPU, a true stamp would be called false.
func TestIsForAgreesWithThePlanner(t *testing.T) {
	for _, kind := range []fatbin.Kind{fatbin.Cubin, fatbin.PTX, fatbin.LTO, fatbin.TileIR} {
		for _, suffix := range []fatbin.Suffix{0, fatbin.Specific, fatbin.Family} {
			for built := range 140 {
				e := fatbin.Entry{Kind: kind, Arch: fatbin.Arch{Number: built, Suffix: suffix}}
				for gpu := range 1000 {
					if isFor(e, gpu) != e.RunsOn(fatbin.Arch{Number: gpu}) {
						t.Fatalf("the rules differ on whether %v is for sm_%d", e, gpu)
					}
				}
			}
		}
	}
}
