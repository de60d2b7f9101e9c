//go:build unix

package e2e

import (
	"archive/tar"
	"testing"
)

// A cubin is known by its contents, so any name in a lower layer may lie under one.
func TestRemovingALooseCubinUncoversNothing(t *testing.T) {
	t.Parallel()
	cubin := newImageRig(t).assembledCubin("90")
	for name, older := range map[string]tarMember{
		"a file":        tarFile("k.bin", "an older file"),
		"a link":        tarLink(tar.TypeSymlink, "k.bin", "notes"),
		"a folder":      tarFile("k.bin/inner", "an older file"),
		"a dotted name": tarFile("./k.bin", "an older file"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newImageRig(t)
			fat := r.layout("fat")
			fat.tag(fat.image("amd64", "gzip",
				tarOf(t, older),
				tarOf(t, tarFile("notes", "text")),
				tarOf(t, tarFile("k.bin", cubin), tarFile("a.fatbin", r.fixture("family.fatbin")))))
			r.cuthin(0, "thin oci:fat:v1 --arch 80 --loose -o oci:small:v1")
			files := r.unpack("oci:small:v1")
			if shown, ok := files["k.bin"]; ok {
				t.Errorf("k.bin is still there: %+v", shown)
			}
			r.equal("another file", files["notes"].Contents, treeHash("text"))
			r.cuthin(0, "verify oci:fat:v1 oci:small:v1 --arch 80")
		})
	}
}
