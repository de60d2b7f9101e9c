//go:build unix

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A formatRow is a situation, with the one outcome that it has in every format.
type formatRow struct {
	name string
	test func(formatCell)
}

// TestFormats crosses situations with the kinds of package. A cell is run as TestFormats/ROW/COLUMN.
func TestFormats(t *testing.T) {
	t.Parallel()
	samples := newFormatSamples(newImageRig(t))
	for _, row := range slices.Concat(thinningRows, recordRows(), spoiledRows()) {
		for _, column := range formatColumns {
			t.Run(row.name+"/"+column.name, func(t *testing.T) {
				t.Parallel()
				row.test(formatCell{newImageRig(t), column, samples})
			})
		}
	}
}

// A sampleBinary is a fixture, and what thinning it alone for sm_80 gives.
type sampleBinary struct{ fat, thinned string }

// formatSamples are the files that the rows are made of.
type formatSamples struct {
	library, dll, object, fatbin sampleBinary
	cubin80, cubin90             string
	cubinArray                   string // a library whose only device code is cubin80, as plain data
}

func newFormatSamples(r imageRig) *formatSamples {
	binary := func(name string) sampleBinary { return sampleBinary{r.fixture(name), r.thinAlone(name, "80")} }
	s := &formatSamples{
		library: binary("libsample.so"),
		dll:     binary("sample.dll"),
		object:  binary("scale.o"),
		fatbin:  binary("family.fatbin"),
		cubin80: r.assembledCubin("80"),
		cubin90: r.assembledCubin("90"),
	}
	r.write("array.bin", s.cubin80)
	r.write("array.s", `.section .rodata; .balign 16; .incbin "array.bin"; .section .note.GNU-stack,""`+"\n")
	r.run("gcc", "-shared array.s -o array.so")
	s.cubinArray = r.read("array.so")
	return s
}

func (r imageRig) assembledCubin(arch string) string {
	r.write("assembled.ptx", ptxFor(arch))
	r.expect(0, testkit.CUDATool(r, "ptxas"), "-arch=sm_"+arch+" assembled.ptx -o assembled.cubin")
	return r.read("assembled.cubin")
}

// A formatCell is one situation in one format. Its methods name a package by
// the folder that it lies in, such as "in" or "out".
type formatCell struct {
	imageRig
	formatColumn
	*formatSamples
}

func (c formatCell) at(folder string) string { return filepath.Join(folder, c.fileName) }

// given makes a package, which must still be the same when the cell ends.
func (c formatCell) given(folder string, files fileSet) {
	c.pack(c.imageRig, c.at(folder), files)
	before := c.snapshot(folder)
	c.Cleanup(func() {
		after := c.snapshot(folder)
		// A row may make its input private.
		top := after[c.fileName]
		top.Mode = before[c.fileName].Mode
		after[c.fileName] = top
		c.equal("the input afterwards", after, before)
	})
}

// command runs cuthin, and returns all that it prints.
func (c formatCell) command(code int, words ...string) string {
	c.Helper()
	result := c.cuthin(code, strings.Join(words, " "))
	return result.Stderr + result.Stdout
}

// doesNotThin marks a row that never runs thin, for which thinning in place is just a folder again.
func (c formatCell) doesNotThin() {
	if c.inPlace {
		c.Skip("the same as a folder")
	}
}

// thinLine readies the folder to, and returns the command that thins a package into it.
func (c formatCell) thinLine(from, to, flags string) string {
	if c.inPlace {
		c.run("cp", "-a "+from+" "+to)
		return fmt.Sprintf("thin %s --in-place %s", c.at(to), flags)
	}
	c.must(os.Mkdir(c.path(to), 0o777))
	return fmt.Sprintf("thin %s -o %s %s", c.at(from), c.at(to), flags)
}

func (c formatCell) thin(code int, from, to, flags string) string {
	c.Helper()
	return c.command(code, c.thinLine(from, to, flags))
}

// thinWritesNothing runs thin, which must leave no trace.
func (c formatCell) thinWritesNothing(code int, from, flags string) string {
	c.Helper()
	line := c.thinLine(from, "unwritten", flags)
	before := c.snapshot(".")
	said := c.command(code, line)
	c.equal("the files after "+line, c.snapshot("."), before)
	c.must(os.RemoveAll(c.path("unwritten")))
	return said
}

func (c formatCell) inspect(code int, folder string) string {
	c.Helper()
	return c.command(code, "inspect", c.at(folder))
}

func (c formatCell) check(code int, folder, arch string) string {
	c.Helper()
	return c.command(code, "check", c.at(folder), "--arch", arch)
}

func (c formatCell) verify(code int, original, thinned, arch string) string {
	c.Helper()
	return c.command(code, "verify", c.at(original), c.at(thinned), "--arch", arch)
}

func (c formatCell) holds(folder string, want fileSet) {
	c.Helper()
	c.sameFiles(c.at(folder), c.formatColumn.unpack(c.imageRig, c.at(folder)), want)
}

// thinsTo thins a package for sm_80 from "in" to "out", has the result verified, and returns what thin printed.
func (c formatCell) thinsTo(files fileSet, flags string, want fileSet) string {
	c.Helper()
	c.given("in", files)
	said := c.thin(0, "in", "out", "--arch 80 "+flags)
	c.holds("out", want)
	c.verify(0, "in", "out", "80")
	return said
}

// sameFiles compares files, and shows a binary by its hash.
func (r imageRig) sameFiles(what string, got, want fileSet) {
	r.Helper()
	legible := func(files fileSet) fileSet {
		shown := fileSet{}
		for name, file := range files {
			if strings.Contains(file.Data, "\x00") {
				file.Data = fmt.Sprintf("%d bytes, %s", len(file.Data), treeHash(file.Data))
			}
			shown[name] = file
		}
		return shown
	}
	r.equal(what, legible(got), legible(want))
}

func (r imageRig) saysLike(text, pattern string) {
	r.Helper()
	if !regexp.MustCompile(pattern).MatchString(text) {
		r.Fatalf("nothing matches %q in:\n%s", pattern, text)
	}
}

func (r imageRig) neverSays(text, pattern string) {
	r.Helper()
	if found := regexp.MustCompile(pattern).FindString(text); found != "" {
		r.Fatalf("%q should not be in:\n%s", found, text)
	}
}

// notOpened matches the ways to say that something was passed over.
const notOpened = `not (opened|read)|left as it is`

// neverCalledEmpty allows "no device code" only in a line that excepts what was not read.
func (r imageRig) neverCalledEmpty(text string) {
	r.Helper()
	for line := range strings.Lines(strings.ToLower(text)) {
		if strings.Contains(line, "no device code") {
			r.saysLike(line, notOpened+"|could be looked into")
		}
	}
}

// allRefuse has every command that reads a package fail on one, and returns what each printed.
func (r imageRig) allRefuse(path string) (said []string) {
	r.Helper()
	for _, line := range []string{
		"thin " + path + " --arch 80 -o refused",
		"inspect " + path,
		"check " + path + " --arch 80",
		"verify " + path + " " + path + " --arch 80",
	} {
		result := r.cuthin(1, line)
		said = append(said, result.Stderr+result.Stdout)
	}
	r.absent("refused")
	return said
}
