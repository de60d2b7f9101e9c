package blame

import (
	"bytes"
	_ "embed"
	"encoding/json"
	"html/template"
	"strings"
)

var (
	//go:embed page.html.tmpl
	pageText string
	//go:embed page_tree.js
	treeScript string
	//go:embed page.js
	pageScript string
)

// A Page is a treemap of some fatbins.
type Page struct {
	Title string
	// Scope says which code was counted, and View is the grouping that the page opens with.
	Scope, View string
	// Notes are shown below the map.
	Notes []string
}

// pageData is what the page's script reads.
type pageData struct {
	Scope string   `json:"scope"`
	View  string   `json:"view"`
	Names []string `json:"names"`
	// Leaves holds seven numbers for each function in each source: the positions in Names
	// of its namespace, template, own name, source and that source's place, then its size and code.
	Leaves []int64 `json:"leaves"`
	// Sections holds three numbers for each part: its name, size and code.
	Sections []int64 `json:"sections"`

	positions map[string]int64
}

func (d *pageData) position(name string) int64 {
	at, ok := d.positions[name]
	if !ok {
		at = int64(len(d.Names))
		d.positions[name], d.Names = at, append(d.Names, name)
	}
	return at
}

// Render returns the page as one HTML file that loads nothing.
func (p Page) Render(fatbins []*Fatbin) ([]byte, error) {
	data := pageData{Scope: p.Scope, View: p.View, Names: []string{}, Leaves: []int64{}, Sections: []int64{}, positions: map[string]int64{}}
	type leaf struct {
		*function
		part, source string
	}
	ends := map[leaf]int{}
	eachItem(fatbins, func(it Item) {
		key := leaf{it.function, it.part, it.in.Source}
		if ends[key] == 0 {
			for _, name := range []string{ByNamespace(it).Name, ByTemplate(it).Name, it.key((*function).name).Name, it.in.Source, it.in.place} {
				data.Leaves = append(data.Leaves, data.position(name))
			}
			data.Leaves = append(data.Leaves, 0, 0)
			ends[key] = len(data.Leaves)
		}
		data.Leaves[ends[key]-2] += it.size
		data.Leaves[ends[key]-1] += it.code
	})
	for _, g := range Sections(fatbins) {
		data.Sections = append(data.Sections, data.position(g.Name), g.Size, g.Code)
	}

	t, err := template.New("page").Parse(pageText)
	if err != nil {
		return nil, err
	}
	encoded, err := data.script()
	if err != nil {
		return nil, err
	}
	fileAt := strings.LastIndexAny(strings.TrimRight(p.Title, `/\`), `/\`) + 1
	var page bytes.Buffer
	err = t.Execute(&page, map[string]any{
		"Title": p.Title, "Folder": p.Title[:fileAt], "File": p.Title[fileAt:],
		"Notes": p.Notes, "Data": encoded, "Script": template.JS(treeScript + pageScript),
	})
	return page.Bytes(), err
}

// script returns the data as JavaScript. C++ names are full of angle brackets, so it
// escapes only the two pairs that a browser looks for within a script.
func (d *pageData) script() (template.JS, error) {
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(d)
	return template.JS(strings.NewReplacer("</", `\u003c/`, "<!", `\u003c!`).Replace(text.String())), err
}
