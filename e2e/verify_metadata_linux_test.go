package e2e

import (
	"os"
	"syscall"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestVerifyComparesOwnersAndAttributesInFolders(t *testing.T) {
	t.Parallel()
	setAttribute := func(r imageRig, name, value string) {
		if err := syscall.Setxattr(r.path(name), "user.x", []byte(value), 0); err != nil {
			testkit.Missing(r, "a file system with extended attributes: %v", err)
		}
	}
	for name, change := range map[string]func(r imageRig, member string){
		"a lost attribute":   func(r imageRig, member string) { setAttribute(r, "in/"+member, "1") },
		"an added attribute": func(r imageRig, member string) { setAttribute(r, "out/"+member, "1") },
		"a changed attribute": func(r imageRig, member string) {
			setAttribute(r, "in/"+member, "1")
			setAttribute(r, "out/"+member, "2")
		},
		"owner": func(r imageRig, member string) {
			if os.Geteuid() != 0 {
				r.Skip("only root can give a file away")
			}
			r.must(os.Chown(r.path("out/"+member), 1234, 1234))
		},
	} {
		for _, member := range []string{"k.fatbin", "doc/notes.txt", "doc"} {
			t.Run(name+"/"+member, func(t *testing.T) {
				r := newImageRig(t)
				packFolder(r, "in", plainFiles.with(fileSet{"k.fatbin": {Data: r.fixture("family.fatbin")}}))
				r.cuthin(0, "thin in --arch 80 -o out")
				r.cuthin(0, "verify in out --arch 80")
				change(r, member)
				r.says(r.cuthin(1, "verify in out --arch 80").Stdout, member)

				r.cuthin(0, "thin in --arch 80 -o again")
				r.cuthin(0, "verify in again --arch 80")
			})
		}
	}
}
