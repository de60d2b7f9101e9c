//go:build unix

package e2e

import (
	"archive/tar"
	"strings"
	"testing"
)

// A long name takes a header of its own, which promises a member.
func TestTarCutAfterAnExtendedHeaderIsRefused(t *testing.T) {
	t.Parallel()
	const block = 512
	first := tarFile("a.fatbin", newImageRig(t).fixture("family.fatbin"))
	long := strings.Repeat("long", 40)
	for name, c := range map[string]struct {
		format tar.Format
		second tarMember
	}{
		"PAX":           {tar.FormatPAX, tarFile(long, "text")},
		"GNU long name": {tar.FormatGNU, tarFile(long, "text")},
		"GNU long link": {tar.FormatGNU, tarLink(tar.TypeSymlink, "link", long)},
	} {
		c.second.Format = c.format
		whole := tarOf(t, first, c.second)
		secondStart := len(tarOf(t, first)) - 2*block
		for where, size := range map[string]int{"in its padding": block + 300, "after it": 2 * block} {
			cut := whole[:secondStart+size]
			for _, input := range []string{"cut.tar", "cut.tgz", "image"} {
				t.Run(name+"/"+where+"/"+input, func(t *testing.T) {
					r := newImageRig(t)
					r.write("cut.tar", cut)
					r.write("cut.tgz", compressedWith("gzip", cut))
					image := r.layout("image")
					image.tag(image.image("amd64", "gzip", cut))
					for _, said := range r.allRefuse(input) {
						r.says(said, "cut short")
					}
				})
			}
		}
	}
}

// cat joins archives so, and tar -i reads on past the first one's end.
func TestDataAfterATarsEndIsNamedKeptAndVerified(t *testing.T) {
	t.Parallel()
	for name, compression := range map[string]string{"tar": "", "tgz": "gzip"} {
		t.Run(name, func(t *testing.T) {
			r := newImageRig(t)
			archive := func(name, data string) string { return compressedWith(compression, tarOf(t, tarFile(name, data))) }
			fat := r.fixture("family.fatbin")
			thinned := r.thinAlone("family.fatbin", "80")

			r.write("alone", archive("a.fatbin", fat))
			r.write("joined", archive("a.fatbin", fat)+archive("b.txt", "text"))
			for name, c := range map[string]struct{ original, tail string }{
				"added":   {"alone", archive("b.txt", "text")},
				"dropped": {"joined", ""},
				"changed": {"joined", archive("b.txt", "TEXT")},
			} {
				r.write(name, archive("a.fatbin", thinned)+c.tail)
				r.cuthin(1, "verify "+c.original+" "+name+" --arch 80")
			}

			said := r.cuthin(0, "thin joined --arch 80 -o out").Stderr
			r.equal("the later member", r.run("tar", "-ixOf out b.txt"), "text")
			r.equal("the first member", treeHash(r.run("tar", "-ixOf out a.fatbin")), treeHash(thinned))
			r.cuthin(0, "verify joined out --arch 80")
			r.saysLike(said, notOpened)

			r.write("late", archive("b.txt", "text")+archive("a.fatbin", fat))
			for line, code := range map[string]int{"thin late --arch 80 --dry-run": 0, "inspect late": 0, "check late --arch 80": 1} {
				result := r.cuthin(code, line)
				r.saysLike(result.Stderr+result.Stdout, notOpened)
				r.neverCalledEmpty(result.Stderr + result.Stdout)
			}
		})
	}
}

// tar fills its last record with zeros.
func TestZerosAfterATarsEndGetNoNotice(t *testing.T) {
	t.Parallel()
	r := newImageRig(t)
	r.write("app/a.fatbin", r.fixture("family.fatbin"))
	r.run("tar", "--blocking-factor=200 -C app -cf in.tar a.fatbin")
	r.neverSays(r.cuthin(0, "thin in.tar --arch 80 -o out.tar").Stderr, notOpened)
	r.cuthin(0, "verify in.tar out.tar --arch 80")
}
