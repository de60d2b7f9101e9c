//go:build unix

package e2e

import (
	"os"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestPromisedThinnedFilesStillOpen(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.must(os.CopyFS(r.dir, os.DirFS(testkit.Path(t, "testdata", "released"))))
	r.run("tar", "-xf fat-image.tar --one-top-level")
	fat := r.layout("fat-image")
	for _, member := range tarMembers(t, fat.inflated(fat.root().Layers[0])) {
		if member.Name == "opt/libsample.so" {
			r.write("fat.so", member.Data)
		}
	}

	for original, stored := range map[string]string{"fat.so": "thinned.so", "fat-image.tar": "thinned-image.tar"} {
		r.says(r.cuthin(0, "inspect "+stored).Stdout, "sm_80", "sm_90")
		r.says(r.cuthin(0, "blame "+stored).Stdout, "scale")
		r.cuthin(0, "verify "+original+" "+stored+" --arch 80,90")
		r.cuthin(0, "check "+stored+" --arch A100,H100")
		r.cuthin(1, "check "+stored+" --arch T4")
		r.cuthin(1, "thin "+stored+" --arch T4 -o t4-"+stored)

		r.cuthin(0, "thin "+stored+" --arch 90 -o h100-"+stored)
		r.cuthin(0, "verify "+stored+" h100-"+stored+" --arch 90")
		r.cuthin(0, "check h100-"+stored+" --arch H100")
		r.says(r.cuthin(1, "check h100-"+stored+" --arch A100").Stdout, "lost kernels")
	}
}
