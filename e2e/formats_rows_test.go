//go:build unix

package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"strings"
)

var thinningRows = []formatRow{
	{"binaries", formatCell.binariesAreThinnedAsAlone},
	{"links", formatCell.linksStay},
	{"lost-kernels", formatCell.lostKernelsAreRemembered},
	{"twice", formatCell.twiceEqualsOnce},
	{"each", formatCell.eachEqualsSeparateRuns},
	{"dry-run", formatCell.dryRunGivesTheSizes},
	{"max-size", formatCell.maxSizeIsExact},
	{"exclude", formatCell.excludedFilesStay},
	{"loose", formatCell.looseFilesGoOnlyOnRequest},
	{"no-device-code", formatCell.noDeviceCodeIsCopied},
	{"embedded-cubin", formatCell.embeddedCubinIsDeviceCode},
	{"nothing-for-the-gpu", formatCell.nothingForTheGPUIsRefused},
	{"inner-package", formatCell.innerPackageIsNamed},
	{"inner-sif", formatCell.innerSIFIsNamed},
	{"damaged-library", formatCell.damagedLibraryFails},
	{"false-binary", formatCell.falseBinaryIsCopied},
	{"private", formatCell.privateStaysPrivate},
}

var plainFiles = fileSet{
	"bin/run":       {Data: "#!/bin/sh\n", Executable: true},
	"doc/empty":     {},
	"doc/notes.txt": {Data: "MZ is how this text starts\n"},
}

// smallApp returns a package with a little device code, before and after thinning for sm_80.
func (c formatCell) smallApp() (fat, thinned fileSet) {
	fat = plainFiles.with(fileSet{"lib/k.fatbin": {Data: c.fatbin.fat}})
	thinned = plainFiles.with(fileSet{"lib/k.fatbin": {Data: c.fatbin.thinned}})
	return fat, thinned
}

// libraryApp is like smallApp, with a shared library.
func (c formatCell) libraryApp() (fat, thinned fileSet) {
	fat = plainFiles.with(fileSet{"lib/libsample.so": {Data: c.library.fat, Executable: true}})
	thinned = plainFiles.with(fileSet{"lib/libsample.so": {Data: c.library.thinned, Executable: true}})
	return fat, thinned
}

func (c formatCell) needsLinks() {
	if c.hasNoLinks {
		c.Skip("this format cannot hold a symbolic link")
	}
}

func (c formatCell) binariesAreThinnedAsAlone() {
	fat, want := c.libraryApp()
	for name, binary := range map[string]sampleBinary{"win/sample.dll": c.dll, "obj/scale.o": c.object} {
		fat[name] = packedFile{Data: binary.fat}
		want[name] = packedFile{Data: binary.thinned}
	}
	names := []string{"lib/libsample.so", "win/sample.dll", "obj/scale.o"}
	c.says(c.thinsTo(fat, "", want), names...)
	c.says(c.inspect(0, "in"), append(names, "sm_90")...)
	c.check(0, "out", "80")
	c.check(1, "out", "90")
	c.verify(1, "in", "out", "90")
}

func (c formatCell) linksStay() {
	c.needsLinks()
	links := fileSet{
		"lib/alias.fatbin": {LinksTo: "k.fatbin"},
		"lib/dangling.so":  {LinksTo: "nowhere"},
		"lib/loop":         {LinksTo: "."},
	}
	fat, want := c.smallApp()
	c.thinsTo(fat.with(links), "", want.with(links))
}

// The excluded object still runs on sm_90, so only the library's stamp tells of the loss.
func (c formatCell) lostKernelsAreRemembered() {
	spared := fileSet{"scale.o": {Data: c.object.fat}}
	fat, want := c.libraryApp()
	c.given("in", fat.with(spared))
	c.thin(0, "in", "out", "--arch 80 --exclude scale.o")
	c.holds("out", want.with(spared))
	c.says(c.check(1, "out", "90"), "libsample.so", "sm_90")
	c.says(c.thinWritesNothing(1, "out", "--arch 90"), "libsample.so", "sm_90")
}

func (c formatCell) twiceEqualsOnce() {
	fat, want := c.libraryApp()
	c.given("in", fat)
	c.thin(0, "in", "out", "--arch 80")
	c.says(c.thin(0, "out", "again", "--arch 80"), "unchanged")
	c.holds("again", want)
	c.verify(0, "in", "again", "80")
}

func (c formatCell) eachEqualsSeparateRuns() {
	fat, _ := c.libraryApp()
	c.given("in", fat)
	if c.inPlace {
		// One place cannot hold several outputs.
		c.says(c.thinWritesNothing(2, "in", "--arch 80,90 --each"), "--each")
		return
	}
	c.command(0, "thin", c.at("in"), "--arch 80,90 --each -o each")
	if c.hasChannels {
		c.command(0, "thin", c.at("in"), "--arch 90 -o separate")
		c.command(0, "thin", c.at("in"), "--arch 80 -o separate")
		c.equal("the channel", c.channelFiles("each"), c.channelFiles("separate"))
		return
	}
	for _, gpu := range []string{"sm_80", "sm_90"} {
		c.thin(0, "in", gpu, "--arch "+gpu)
		if c.tagsEach {
			c.holds("each/"+gpu, c.formatColumn.unpack(c.imageRig, c.at(gpu)))
		} else {
			c.equal("the output for "+gpu, c.snapshot("each/"+gpu), c.snapshot(gpu))
		}
	}
}

// thinSizes are the sizes that thin --json gives.
type thinSizes struct {
	Files, Folders []struct {
		InputSize int64 `json:"input_size"`
		Size      int64
	}
	Images []struct {
		Size     int64
		PullSize int64 `json:"pull_size"`
	}
}

// limited returns the size that --max-size limits.
func (s thinSizes) limited() int64 {
	if len(s.Images) > 0 {
		return s.Images[0].PullSize
	}
	return s.Folders[0].Size
}

func (c formatCell) sizes(line string) (sizes thinSizes) {
	c.Helper()
	c.must(json.Unmarshal([]byte(c.cuthin(0, line+" --json").Stdout), &sizes))
	return sizes
}

func (c formatCell) dryRunGivesTheSizes() {
	fat, _ := c.smallApp()
	c.given("in", fat)
	line := c.thinLine("in", "planned", "--arch 80 --dry-run")
	before := c.snapshot(".")
	planned := c.sizes(line)
	c.equal("the files after a dry run", c.snapshot("."), before)
	c.equal("the planned sizes", planned, c.sizes(c.thinLine("in", "out", "--arch 80")))
	c.equal("files with device code", len(planned.Files), 1)
	c.equal("the fatbin's size", planned.Files[0].Size, int64(len(c.fatbin.thinned)))
}

func (c formatCell) maxSizeIsExact() {
	fat, want := c.smallApp()
	c.given("in", fat)
	size := c.sizes(c.thinLine("in", "free", "--arch 80")).limited()
	tooSmall := fmt.Sprint("--arch 80 --max-size ", size-1)
	c.says(c.thinWritesNothing(1, "in", tooSmall), "over the limit")
	c.thin(0, "in", "out", fmt.Sprint("--arch 80 --max-size ", size))
	c.holds("out", want)
}

func (c formatCell) excludedFilesStay() {
	spared := fileSet{
		"lib/vendor/k.fatbin": {Data: c.fatbin.fat},
		"lib/vendor/k.cubin":  {Data: c.cubin90},
		"lib/spared.fatbin":   {Data: c.fatbin.fat},
	}
	fat, want := c.smallApp()
	said := c.thinsTo(fat.with(spared), "--loose --exclude vendor --exclude spared.* --exclude libother*", want.with(spared))
	c.saysLike(said, `libother\*.*excludes nothing`)
	c.equal("warnings about patterns", strings.Count(said, "excludes nothing"), 1)
}

func (c formatCell) looseFilesGoOnlyOnRequest() {
	needed := fileSet{"k/80.cubin": {Data: c.cubin80}, "k/80.ptx": {Data: ptxFor("80")}}
	unneeded := fileSet{"k/90.cubin": {Data: c.cubin90}, "k/90.bin": {Data: c.cubin90}, "k/90.ptx": {Data: ptxFor("90")}}
	fat, want := c.smallApp()
	said := c.thinsTo(fat.with(needed).with(unneeded), "--loose", want.with(needed))
	c.says(said, "3 loose files")

	c.says(c.thin(0, "in", "whole", "--arch 80"), "3 loose files", "--loose would save")
	c.holds("whole", want.with(needed).with(unneeded))
}

func (c formatCell) noDeviceCodeIsCopied() {
	c.says(c.thinsTo(plainFiles, "", plainFiles), "no device code")
	c.saysLike(c.inspect(0, "in"), "(?i)no device code")
	c.saysLike(c.check(1, "in", "80"), "(?i)device code")
}

func (c formatCell) embeddedCubinIsDeviceCode() {
	files := plainFiles.with(fileSet{"lib/libarray.so": {Data: c.cubinArray}})
	for _, said := range []string{c.thinsTo(files, "", files), c.inspect(0, "in"), c.check(0, "in", "80")} {
		c.says(said, "libarray.so")
		c.neverSays(said, "(?i)no device code")
	}
	c.check(1, "in", "90")
}

func (c formatCell) nothingForTheGPUIsRefused() {
	fat, _ := c.smallApp()
	c.given("in", fat)
	c.says(c.thinWritesNothing(1, "in", "--arch 75,80"), "nothing here runs on sm_75")
	c.says(c.check(1, "in", "75"), "runs on sm_75")
}

func (c formatCell) innerPackageIsNamed() {
	fat, _ := c.smallApp()
	packZIP(c.imageRig, "inner.zip", fat)
	c.unopenedAreNamed(fileSet{
		"inner.tgz": {Data: compressedWith("gzip", c.tarOfFiles(fat))},
		"inner.zip": {Data: c.read("inner.zip")},
	})
}

// An Apptainer image has a launch line, a magic string, and further on a SquashFS.
func (c formatCell) innerSIFIsNamed() {
	sif := make([]byte, 64<<10)
	copy(sif, "#!/usr/bin/env run-singularity\n\x00SIF_MAGIC\x0001\x0002\x00")
	copy(sif[32<<10:], "hsqs")
	c.unopenedAreNamed(fileSet{"inner.sif": {Data: string(sif)}})
}

func (c formatCell) unopenedAreNamed(inner fileSet) {
	c.Helper()
	files := plainFiles.with(inner)
	for _, said := range []string{c.thinsTo(files, "", files), c.inspect(0, "in"), c.check(1, "in", "80")} {
		c.neverCalledEmpty(said)
		c.saysLike(said, notOpened)
	}
	for command, code := range map[string]int{"thin --dry-run": 0, "inspect": 0, "check": 1} {
		said := c.command(code, command, c.at("in"), "--arch 80 -v")
		for name := range inner {
			c.saysLike(said, name+".*("+notOpened+")")
		}
	}
}

func (c formatCell) damagedLibraryFails() {
	damaged := fileSet{"lib/cut.so": {Data: c.library.fat[:100_000]}}
	fat, want := c.smallApp()
	c.given("in", fat.with(damaged))
	c.says(c.inspect(1, "in"), "lib/cut.so")
	c.says(c.check(1, "in", "80"), "lib/cut.so")
	if c.goesOnPastDamage {
		c.says(c.thin(1, "in", "out", "--arch 80"), "lib/cut.so")
		c.holds("out", want.with(damaged))
	} else {
		c.says(c.thinWritesNothing(1, "in", "--arch 80"), "lib/cut.so", "--exclude")
	}

	c.thin(0, "in", "spared", "--arch 80 --exclude cut.so")
	c.holds("spared", want.with(damaged))
	c.verify(0, "in", "spared", "80")
}

// Packages ship such files as data for their own tests.
func (c formatCell) falseBinaryIsCopied() {
	data := fileSet{"tests/header.dat": {Data: c.library.fat[:64] + strings.Repeat("text", 100)}}
	fat, want := c.smallApp()
	c.says(c.thinsTo(fat.with(data), "", want.with(data)), "tests/header.dat")
}

func (c formatCell) privateStaysPrivate() {
	fat, want := c.smallApp()
	c.given("in", fat)
	input, err := os.Stat(c.path(c.at("in")))
	c.must(err)
	private := input.Mode().Perm() &^ 0o077
	c.must(os.Chmod(c.path(c.at("in")), private))

	c.thin(0, "in", "out", "--arch 80")
	c.holds("out", want)
	for _, folder := range []string{"in", "out"} {
		info, err := os.Stat(c.path(c.at(folder)))
		c.must(err)
		c.equal("the mode of "+c.at(folder), info.Mode().Perm().String(), private.String())
	}
}
