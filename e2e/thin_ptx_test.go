//go:build unix

package e2e

import (
	"strings"
	"testing"
)

func TestThinWarnsOfPTXThatItCannotKeep(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	r.write("lib.so", r.fixture("libsample.so")) // whose only PTX is compute_120
	r.write("cubins.so", r.thinAlone("libsample.so", "90"))
	said := func(line string) string { return r.cuthin(0, "thin --dry-run "+line).Stderr }

	r.says(said("lib.so --arch 9.0+PTX"), "warning: there is no compute_90", "its PTX is compute_120", "--keep-ptx")
	r.says(said("cubins.so --arch 9.0+PTX"), "warning: there is no compute_90", "no PTX at all")
	for _, met := range []string{"--arch 9.0", "--arch 12.0+PTX", "--arch 9.0+PTX --keep-ptx", "--arch all"} {
		r.equal("warnings with "+met, strings.Count(said("lib.so "+met), "warning"), 0)
	}
}
