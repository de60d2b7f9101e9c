package bundle

import (
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/pack/wheel"
)

func TestAVariantWheelServesTheMinorsThatWillInstallIt(t *testing.T) {
	for _, c := range []struct {
		style          wheel.Style
		platform, list string
		has            []fatbin.Entry
		want           string // the first wheel's targets
	}{
		{wheel.StyleLocal, "linux_x86_64", "80", nil, "sm_80"},
		{wheel.StyleVariant, "linux_x86_64", "80,90", nil, "sm_80, sm_86, sm_89"},
		{wheel.StyleVariant, "win_amd64", "80,89", nil, "sm_80, sm_86"},
		{wheel.StyleVariant, "linux_x86_64", "80,86", nil, "sm_80"},
		{wheel.StyleVariant, "linux_aarch64", "86", nil, "sm_86, sm_87, sm_88, sm_89"},
		{wheel.StyleVariant, "linux_x86_64", "90a", []fatbin.Entry{{Kind: fatbin.PTX, Arch: fatbin.Arch{Number: 90}}}, "sm_90a"},
		{wheel.StyleVariant, "linux_x86_64", "100", []fatbin.Entry{{Kind: fatbin.Cubin, Arch: fatbin.Arch{Number: 105}}}, "sm_100, sm_103, sm_105, sm_107"},
	} {
		list, err := fatbin.Parser{}.Parse(c.list)
		if err != nil {
			t.Fatal(err)
		}
		fat := &wheel.Wheel{Name: wheel.Name{Platform: c.platform}}
		if got := targetsFor(wheelOutputs(fat, c.style, list)[0], c.has).String(); got != c.want {
			t.Errorf("%s, %s, --arch %s: got %s, want %s", c.style, c.platform, c.list, got, c.want)
		}
	}
}
