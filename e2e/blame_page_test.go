//go:build linux

package e2e

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/inspect"
	"github.com/cuthin/cuthin/internal/phrase"
	"github.com/cuthin/cuthin/internal/testkit"
)

// manyKernels writes a cubin with 50,000 instantiations of two templates, and a kernel whose name
// tries to be markup. ptxas would take minutes, so the host's assembler lays out the sections.
func manyKernels(r folderRig, name string) {
	var source strings.Builder
	for i := range 50_000 {
		template := [...]string{"4wide", "4wide", "4wide", "6narrow"}[i%4]
		fmt.Fprintf(&source, ".section .text._ZN3lib%sILi%dEEEvv,\"ax\"\n.zero %d\n", template, i, 16*(1+i%7))
	}
	source.WriteString(".section \".text.</script><img src=x>\",\"ax\"\n.zero 300000\n")
	assembleCubin(r, name, source.String())
}

func assembleCubin(r folderRig, name, source string) {
	r.write("many.s", source)
	testkit.Run(r, r.dir, testkit.Tool(r, "as"), "many.s", "-o", "many.o")
	cubin := []byte(r.read("many.o"))
	const machineAt, cuda, flagsAt = 0x12, 190, 0x30
	binary.LittleEndian.PutUint16(cubin[machineAt:], cuda)
	binary.LittleEndian.PutUint32(cubin[flagsAt:], 90)
	r.write(name, string(cubin))
}

func TestTreemapOfManyKernels(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	manyKernels(r, "many.cubin")
	r.says(r.cuthin(0, "blame many.cubin --html page.html").Stdout, "50001 functions")
	seen := useTreemap(t, r.dir, "", `
		note("start");
		click(areas()[0]); note("opened");
		click(areas().at(-1)); click(areas().at(-1)); note("smallest");
		press("Escape"); note("escaped");
		await back(); note("back");
		all("#path button")[0].click(); note("top");
		enter("search", "NARROW <49999>"); click(areas()[0]); note("found");
		enter("search", "no such kernel"); note("not found");
		enter("search", ""); enter("view", "section"); note("sections");
		await back(); note("before sections")`)

	r.equal("the top level", seen["start"].Areas, []string{"lib::wide", "lib::narrow", "</script><img src=x>", "(shared tables)"})
	r.equal("the open level", seen["opened"].Path, []string{"All device code", "lib::wide"})
	r.says(seen["opened"].Areas[0], "kernels 1 to ")
	r.says(seen["smallest"].Path[3], " to 37500")
	r.says(seen["smallest"].Areas[len(seen["smallest"].Areas)-1], "void lib::wide<")
	r.equal("after Escape", seen["escaped"].Path, seen["smallest"].Path[:3])
	r.equal("after Back", seen["back"], seen["smallest"])
	r.equal("back at the top", seen["top"].Areas, seen["start"].Areas)
	r.equal("the search", seen["found"].Areas, []string{"void lib::narrow<49999>()"})
	r.equal("a search in vain", seen["not found"].Areas, []string{})
	r.equal("the sections", seen["sections"].Areas, []string{"code", "metadata", "names"})
	r.equal("the controls after Back", seen["before sections"].Controls, "template,")
	for step, page := range seen {
		r.equal("the box at the step "+step, page.Detail, page.Total+"\n\n"+page.Path[len(page.Path)-1])
		if page.Elements > 2000 || page.TabStops > 1 {
			t.Errorf("%s: the page has %d elements, and the map %d tab stops", step, page.Elements, page.TabStops)
		}
	}
	r.equal("after a reload", useTreemap(t, r.dir, seen["found"].Address, `note("")`)[""], seen["found"])
}

// kernelsHolding returns the kernels whose names hold a word, as blame's JSON has them, and their size.
func kernelsHolding(r folderRig, path, word string) (names []string, size string) {
	var report inspect.BlameReport
	r.must(json.Unmarshal([]byte(r.cuthin(0, "blame --json --by kernel "+path).Stdout), &report))
	var sum phrase.Size
	for _, row := range report.Rows {
		if strings.Contains(strings.ToLower(row.Name), strings.ToLower(word)) {
			names = append(names, row.Name)
			sum += phrase.Size(row.Size)
		}
	}
	return names, sum.String() + " stored"
}

func TestTreemapShowsLongNamesAndTrueAreas(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	var source strings.Builder
	kernel := func(template, argument string, size int) {
		fmt.Fprintf(&source, ".section .text._Z%d%sI%d%sEvv,\"ax\"\n.zero %d\n", len(template), template, len(argument), argument, size)
	}
	kernel("large", strings.Repeat("a", 900), 400_000)
	kernel("large", strings.Repeat("a", 3000)+"Needle"+strings.Repeat("a", 3000), 300_000)
	kernel("small", "Needle", 150_000)
	assembleCubin(r, "long.cubin", source.String())
	r.cuthin(0, "blame long.cubin --arch H100 --html page.html")
	seen := useTreemap(t, r.dir, "", `
		note("start");
		areas()[0].focus(); document.activeElement.click(); note("entered");
		press("ArrowRight"); press("ArrowDown"); note("moved");
		press("Escape"); note("escaped");
		click(areas()[0]); point(areas()[0]); note("pointed");
		click(areas()[1]); point(areas()[0]); note("clicked");
		enter("search", "needle"); note("found")`)

	large, _ := kernelsHolding(r, "long.cubin", "large")
	r.equal("the scope", seen["start"].Path, []string{"Device code for sm_90 (H100, H200)"})
	r.equal("the focus after Enter", seen["entered"].Focused, seen["entered"].Areas[0])
	r.says(seen["moved"].Detail, large[1])
	r.equal("the focus after Escape", seen["escaped"].Focused, "large")
	r.says(seen["pointed"].Detail, large[0])
	r.equal("whether the name is in sight", seen["pointed"].DetailFits, true)
	r.says(seen["clicked"].Detail, large[1])
	_, size := kernelsHolding(r, "long.cubin", "needle")
	r.says(seen["found"].Total, size)
	if scales := seen["start"].Scales; len(scales) < 5 || slices.Max(scales) > 1.01*slices.Min(scales) {
		t.Errorf("the areas have the scales %v", scales)
	}
}

// A stripped library's fatbins are named after their largest kernels.
func TestTreemapSearchSkipsMadeUpNames(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	testkit.Run(t, r.dir, testkit.Tool(t, "strip"), fixturePath(t, "libsample.so"), "-o", "lib.so")
	_, after, isMadeUp := strings.Cut(r.cuthin(0, "blame lib.so --by source --html page.html").Stdout, "fatbin with ")
	if !isMadeUp {
		t.Fatal("every fatbin has a source")
	}
	word := strings.Fields(after)[0]
	_, size := kernelsHolding(r, "lib.so", word)
	r.says(useTreemap(t, r.dir, "", fmt.Sprintf(`enter("search", %q); note("")`, word))[""].Total, size)
}
