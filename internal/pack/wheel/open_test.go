package wheel

import (
	"archive/zip"
	"cmp"
	"crypto/sha512"
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/pack"
)

func TestBadWheelsAreRefused(t *testing.T) {
	const script = "pkg/__init__.py"
	good := recorded(sample())
	with := func(paths ...string) []member {
		members := sample()
		for _, path := range paths {
			members = append(members, member{path: path, text: "x"})
		}
		return recorded(members)
	}
	replaced := func(members []member, path, old, new string) []member {
		return edited(members, path, func(m *member) { m.text = strings.Replace(m.text, old, new, 1) })
	}
	record := func(old, new string) []member { return replaced(good, sampleInfo+"RECORD", old, new) }
	tampered := func(members []member, path string, tamper func(*zip.FileHeader)) []member {
		return edited(members, path, func(m *member) { m.tamper = tamper })
	}
	claims := func(size uint64) func(*zip.FileHeader) {
		return func(h *zip.FileHeader) { h.UncompressedSize64 = size }
	}
	huge := sample()
	for i := range 5 {
		huge = append(huge, member{path: fmt.Sprint(i), text: "x", tamper: claims(16 << 30)})
	}

	for _, c := range []struct {
		want, name string
		members    []member
	}{
		{want: "../evil.py: the path escapes", members: with("../evil.py")},
		{want: "pkg/../../evil.py: the path escapes", members: with("pkg/../../evil.py")},
		{want: "/etc/evil: the path escapes", members: with("/etc/evil")},
		{want: `..\evil.py: the path escapes`, members: with(`..\evil.py`)},
		{want: "C:evil.py: the path escapes", members: with("C:evil.py")},
		{want: "pkg//a.py: not a plain relative path", members: with("pkg//a.py")},
		{want: "./a.py: not a plain relative path", members: with("./a.py")},
		{want: `"a\x1b[2J": not a plain relative path`, members: with("a\x1b[2J")},
		{want: `"a\xff": not a plain relative path`, members: with("a\xff")},
		{want: script + ": appears twice", members: with(script)},
		{want: "pkg: appears twice", members: with("pkg")},
		{want: "A.py: appears twice", members: with("a.py", "A.py"), name: "my_pkg-1.0-py3-none-win_amd64.whl"},
		{want: "a/b: lies inside a, which is a file", members: with("a/b", "a")},

		{want: script + ": its hash is sha256=", members: replaced(good, script, "1", "2")},
		{want: "METADATA: its hash is sha256=", members: replaced(good, sampleInfo+"METADATA", "3.9", "3.8")},
		{want: "has 600 bytes by the ZIP directory, but 601 by RECORD", members: record(",600", ",601")},
		{want: `RECORD hashes it with "md5"`, members: record("sha256=", "md5=")},
		{want: "RECORD: not rows of path, hash and size", members: record(",600", "")},
		{want: "stray.py: has no hash in RECORD", members: append(good[:len(good):len(good)], member{path: "stray.py"})},
		{want: "gone.py: is in RECORD, but not in the archive", members: record("\n", "\ngone.py,"+hashOf("")+",0\n")},
		{want: "RECORD: is missing", members: sample()},

		{want: "the limit of 64 GiB in all", members: recorded(huge)},
		{want: "the limit for metadata is 64 MiB", members: tampered(good, sampleInfo+"RECORD", claims(pack.MaxText+1))},

		{want: "has no .dist-info folder", members: []member{{path: "a.py"}}},
		{want: "has both My.Pkg-1.0.dist-info and b-1.dist-info", members: with("b-1.dist-info/METADATA")},
		{want: "is named for my-pkg 2.0, but holds My.Pkg-1.0.dist-info", members: good, name: "my_pkg-2.0-py3-none-any.whl"},
		{want: `describes "My.Pkg" version "1.1"`, members: recorded(replaced(sample(), sampleInfo+"METADATA", "n: 1.0", "n: 1.1"))},
		{want: `Wheel-Version is "2.0"`, members: recorded(replaced(sample(), sampleInfo+"WHEEL", "1.0", "2.0"))},
		{want: "not named like a wheel", members: good, name: "download.whl"},
		{want: `variant label "v3", but My.Pkg-1.0.dist-info/variant.json: is missing`, members: good, name: sampleVariantName},
		{want: `does not define "v3"`, members: recorded(replaced(variantSample(), sampleInfo+variantFile, `"v3": `, `"v4": `)), name: sampleVariantName},
		{want: "knows only versions 0.1.0, 0.1.1 and 0.2.0", members: recorded(replaced(variantSample(), sampleInfo+variantFile, "v0.1.1", "v0.9.0")), name: sampleVariantName},
	} {
		_, err := readAll(zipped(t, c.members), cmp.Or(c.name, sampleName))
		wantError(t, err, c.want)
	}
}

func TestHarmlessOdditiesAreAccepted(t *testing.T) {
	sum := sha512.Sum512([]byte("odd name"))
	members := edited(recorded(sample(member{path: "a.py"}, member{path: "A.py"})), sampleInfo+"RECORD", func(m *member) {
		m.text = strings.Replace(m.text, hashOf("odd name"), "sha512="+base64.URLEncoding.EncodeToString(sum[:]), 1)
		m.text = strings.Replace(m.text, ",600", ",", 1)
		m.text = strings.ReplaceAll(m.text+"pkg/,,\n\npkg/never_built.pyc,,\n", "\n", "\r\n")
	})
	w, err := readAll(zipped(t, members), sampleName)
	if err != nil {
		t.Fatal(err)
	}
	if _, err := readAll(written(t, w), w.Name.String()); err != nil {
		t.Error(err)
	}
}

// FuzzOpen mutates whole archives. What is accepted must come out, in every style, as a wheel that is accepted.
func FuzzOpen(f *testing.F) {
	f.Add(zipped(f, recorded(sample())), sampleName)
	f.Add(zipped(f, recorded(variantSample())), sampleVariantName)
	f.Add(binary.LittleEndian.AppendUint32(nil, 0x06054b50), "a-1-2-py3-none-any.whl")
	f.Fuzz(roundTrip)
}

// FuzzMetadata gets behind the checksums, which hide the text files from FuzzOpen.
func FuzzMetadata(f *testing.F) {
	f.Add(sampleMeta+"x", sampleVariants, "pkg/a.py")
	f.Add("name:My.Pkg\r\nRequires-Dist: my_pkg[a]==1.0;\r\n variant_label=='v3'\r\nVERSION: v1.0", sampleVariants, "my_pkg-1.0.data/x")
	f.Fuzz(func(t *testing.T, metadata, variants, path string) {
		if strings.HasSuffix(path, "/") || len(path) > 1000 {
			return // the test's own writer refuses these
		}
		members := sample(member{path: sampleInfo + variantFile, text: variants}, member{path: path, text: "x"})
		members = edited(members, sampleInfo+"METADATA", func(m *member) { m.text = metadata })
		roundTrip(t, zipped(t, recorded(members)), sampleVariantName)
	})
}

func roundTrip(t *testing.T, data []byte, name string) {
	w, err := readAll(data, name)
	if err != nil {
		return
	}
	for _, style := range []Style{StyleLocal, StyleName, StyleVariant} {
		if out, err := w.Marked(style, "x1", Property{"acme", "chip", "1"}); err == nil {
			if _, err := readAll(written(t, out), out.Name.String()); err != nil {
				t.Fatalf("style %s: %v", style, err)
			}
		}
	}
}
