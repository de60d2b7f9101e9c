//go:build unix

package e2e

import (
	"archive/tar"
	"crypto/md5"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A layerMaker makes small layers over a few names, so that they often hide, link to and list each other's files.
type layerMaker struct {
	*rand.Rand
	contents []string
}

var randomNames = []string{"site/a.so", "site/b.so", "site/k.ptx", "site/spare/c.so", "site/libcublas.so.12", "lib64/a.so", "site/caf\xe9.so"}

func oneOf[T any](m layerMaker, list ...T) T { return list[m.IntN(len(list))] }

// usual returns the contents that a name has most often, which makes most records true.
func (m layerMaker) usual(name string) string {
	switch {
	case m.IntN(5) == 0:
		return oneOf(m, m.contents...)
	case strings.HasSuffix(name, ".ptx"):
		return ptxFor("100")
	}
	return m.contents[0]
}

func (m layerMaker) member() []tarMember {
	name := oneOf(m, randomNames...)
	var python, dpkg string
	for _, listed := range randomNames[:m.IntN(5)+1] {
		data := m.usual(listed)
		sum := sha256.Sum256([]byte(data))
		python += fmt.Sprintf("%s,sha256=%s,%d\n", listed[len("site/"):], base64.RawURLEncoding.EncodeToString(sum[:]), len(data))
		dpkg += fmt.Sprintf("%x  %s\n", md5.Sum([]byte(data)), listed)
	}
	record := tarFile("site/"+oneOf(m, "p", "q")+"-1.dist-info/RECORD", python)
	conda := fmt.Sprintf(`{"paths_data": {"paths": [{"_path": %q, "sha256_in_prefix": %q}]}}`, record.Name, treeHash(python))
	file := []tarMember{tarFile(name, m.usual(name))}
	return oneOf(m, file, file, file, file, file, file,
		[]tarMember{record},
		[]tarMember{record, tarFile("conda-meta/p.json", conda)},
		[]tarMember{tarFile("var/lib/dpkg/info/p.md5sums", dpkg)},
		[]tarMember{tarLink(tar.TypeLink, name, oneOf(m, randomNames...))},
		[]tarMember{tarLink(tar.TypeLink, "site/spare/link", name)},
		[]tarMember{tarLink(tar.TypeSymlink, name, "/"+oneOf(m, randomNames...))},
		[]tarMember{tarLink(tar.TypeSymlink, "lib64", "site")},
		[]tarMember{tarFile(oneOf(m, "site/.wh.a.so", "site/.wh.k.ptx", "site/.wh.p-1.dist-info", "site/.wh..wh..opq", ".wh.lib64"), "")})
}

func (m layerMaker) layer(t *testing.T) string {
	var members []tarMember
	for range m.IntN(4) + 1 {
		members = append(members, m.member()...)
	}
	return tarOf(t, members...)
}

// changed replaces, adds, removes or moves a layer.
func (m layerMaker) changed(t *testing.T, layers []string) []string {
	layers = slices.Clone(layers)
	k, other := m.IntN(len(layers)), m.IntN(len(layers))
	switch m.IntN(5) {
	case 0:
		return slices.Insert(layers, k, oneOf(m, m.layer(t), layers[other]))
	case 1:
		return slices.Delete(layers, k, k+1)
	case 2:
		layers[k], layers[other] = layers[other], layers[k]
	default:
		layers[k] = m.layer(t)
	}
	return layers
}

var cacheNotice = regexp.MustCompile(`(?m)^.*the cache.*\n`)

func TestCacheChangesNoResult(t *testing.T) {
	t.Parallel()
	seeds := 30
	fmt.Sscan(os.Getenv("CUTHIN_SEEDS"), &seeds) // for a longer search
	saved := 0
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newImageRig(t)
			m := layerMaker{rand.New(rand.NewPCG(uint64(seed), 0)), []string{r.fixture("scale.fatbin"), r.fixture("scale.o"), ptxFor("80"), ptxFor("100"), "text"}}
			options := "--arch 80" + oneOf(m, "", ",90 --each") + oneOf(m, "", " --loose") + oneOf(m, "", " --exclude spare", " --exclude @nvidia")
			layers := []string{m.layer(t), m.layer(t), m.layer(t), m.layer(t)}
			fat := r.layout("fat")
			thin := func(output, more string) testkit.Result {
				result := r.try(testkit.Cuthin(t), "thin --json oci:fat:v1 -o oci:out:v1 "+options+more)
				if result.Code == 0 {
					r.must(os.Rename(r.path("out"), r.path(output)))
				}
				return result
			}
			fat.tag(fat.image("amd64", "gzip", layers...))
			thin("cache", "")

			fat.tag(fat.image("amd64", "gzip", m.changed(t, layers)...))
			want, got := thin("want", ""), thin("got", " --cache-from oci:cache:v1")
			r.equal("the result with "+options, got.Stdout, want.Stdout)
			r.equal("the notices", cacheNotice.ReplaceAllString(got.Stderr, ""), want.Stderr)
			if want.Code != 0 {
				t.Log(want.Stderr)
				return
			}
			r.equal("the layout", r.snapshot("got"), r.snapshot("want"))
			r.cuthin(0, "verify oci:fat:v1 oci:got:@0 --arch 80")
			if strings.Contains(got.Stderr, "from the cache") {
				saved++
			}
		})
	}
	if saved < seeds/2 {
		t.Errorf("the cache saved work in only %d runs of %d", saved, seeds)
	}
}
