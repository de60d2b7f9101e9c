//go:build unix

package e2e

import "strings"

func flippedAt(data string, at int) string {
	flipped := []byte(data)
	flipped[at] ^= 1
	return string(flipped)
}

// spoiledRows each spoil a thinned package in one way, which verify must find and name.
func spoiledRows() []formatRow {
	const fatbin, text, cubin, script, link = "lib/k.fatbin", "doc/notes.txt", "lib/80.cubin", "bin/run", "lib/alias"
	changed := func(name string, change func(*packedFile)) func(fileSet) {
		return func(files fileSet) {
			file := files[name]
			change(&file)
			files[name] = file
		}
	}
	flipInCubin := func(f *packedFile) { f.Data = flippedAt(f.Data, strings.Index(f.Data, "\x7fELF")+400) }

	// original makes the package "in", and returns what thinning it should give.
	original := func(c formatCell) fileSet {
		c.doesNotThin()
		others := fileSet{cubin: {Data: c.cubin80}}
		if !c.hasNoLinks {
			others[link] = packedFile{LinksTo: "k.fatbin"}
		}
		fat, thinned := c.smallApp()
		c.given("in", fat.with(others))
		return thinned.with(others)
	}

	rows := []formatRow{{"spoiled-in-no-way", func(c formatCell) {
		c.given("sound", original(c))
		c.verify(0, "in", "sound", "80")
	}}}
	for _, spoiled := range []struct {
		name, culprit string
		spoil         func(fileSet)
	}{
		{"text", text, changed(text, func(f *packedFile) { f.Data = strings.ToUpper(f.Data) })},
		{"cubin-in-fatbin", fatbin, changed(fatbin, flipInCubin)},
		{"loose-cubin", cubin, changed(cubin, flipInCubin)},
		{"dropped", text, func(files fileSet) { delete(files, text) }},
		{"dropped-binary", fatbin, func(files fileSet) { delete(files, fatbin) }},
		{"needed-cubin", cubin, func(files fileSet) { delete(files, cubin) }},
		{"added", "zz", func(files fileSet) { files["zz"] = packedFile{} }},
		{"execute-bit", script, changed(script, func(f *packedFile) { f.Executable = false })},
		{"link", link, changed(link, func(f *packedFile) { f.LinksTo = "../bin/run" })},
		{"renamed", "doc/notes", func(files fileSet) {
			files["doc/notes.md"] = files[text]
			delete(files, text)
		}},
	} {
		rows = append(rows, formatRow{"spoiled-" + spoiled.name, func(c formatCell) {
			if spoiled.culprit == link {
				c.needsLinks()
			}
			thinned := original(c)
			spoiled.spoil(thinned)
			c.given("spoiled", thinned)
			c.says(c.verify(1, "in", "spoiled", "80"), spoiled.culprit)
		}})
	}
	return rows
}
