package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack/wheel"
)

// A projectKey is a key of [project], with the function that reads its value.
type projectKey struct {
	name string
	set  func(place string, v any)
}

// describedProject reads the [project] table, as PEP 621, 639 and 794 define it.
// It fills in one key at a time, so that a mistake is shown at its own line.
func (m *Manifest) describedProject(own *reader) (wheel.Project, error) {
	table := m.pyproject.table
	r := &reader{source: m.pyproject.source, dir: m.Dir, generated: own.generated}

	// The keys that are dynamic may have their values in [wheel].
	dynamic := *m.Wheel
	dynamic.Name = "unnamed"
	if table["version"] != nil || dynamic.Version == "" {
		dynamic.Version = "0"
	}
	p := own.wheelProject(&dynamic)
	p.RequiresPython = dynamic.RequiresPython
	p.EntryPoints = map[string]map[string]string{}
	if own.err != nil {
		return p, own.err
	}

	private := wheel.IsPrivate(r.strings("project.classifiers", table["classifiers"]))
	judge := func(place string) {
		r.fail(place, cmp.Or(p.Check(), p.CheckStandards()))
		if err := p.CheckForPyPI(); err != nil && !private {
			r.fail(place, fmt.Errorf(`%w; or, if the project is not for PyPI, add the classifier "Private :: Do Not Upload"`, err))
		}
	}
	keys := r.projectKeys(&p, judge)
	var known []string
	for _, key := range keys {
		known = append(known, key.name)
	}
	r.checkProjectKeys(m.pyproject, known, m.Wheel.given())
	for _, key := range keys {
		if table[key.name] != nil {
			key.set("project."+key.name, table[key.name])
			judge("project." + key.name)
		}
	}
	if r.err == nil && m.Wheel.Version == "" {
		var err error
		p.Version, err = dynamicVersion(m.Dir, p.Name)
		r.fail("project.dynamic", err)
	}
	return p, r.err
}

// projectKeys returns the keys, which fill in p. Those that are tables call judge after each of their own keys.
func (r *reader) projectKeys(p *wheel.Project, judge func(place string)) []projectKey {
	fill := func(into map[string]string, place string, v any) {
		texts := r.texts(place, v)
		for _, key := range slices.Sorted(maps.Keys(texts)) {
			into[key] = texts[key]
			judge(place + "." + key)
		}
	}
	group := func(name string) map[string]string {
		p.EntryPoints[name] = map[string]string{}
		return p.EntryPoints[name]
	}
	return []projectKey{
		{"name", func(place string, v any) { p.Name = r.text(place, v) }},
		{"version", func(place string, v any) { p.Version = r.text(place, v) }},
		{"description", func(place string, v any) { p.Summary = strings.TrimSpace(r.text(place, v)) }},
		{"readme", func(place string, v any) { p.Readme, p.ReadmeType = r.readme(place, v) }},
		{"requires-python", func(place string, v any) { p.RequiresPython = strings.TrimSpace(r.text(place, v)) }},
		{"license", func(place string, v any) { r.license(place, v, p) }},
		{"license-files", func(place string, v any) { r.licenseFiles(place, v, p) }},
		{"authors", func(place string, v any) { p.Author, p.AuthorEmail = r.people(place, v) }},
		{"maintainers", func(place string, v any) { p.Maintainer, p.MaintainerEmail = r.people(place, v) }},
		{"keywords", func(place string, v any) { p.Keywords = r.strings(place, v) }},
		{"classifiers", func(place string, v any) { p.Classifiers = r.strings(place, v) }},
		{"urls", func(place string, v any) {
			p.URLs = map[string]string{}
			fill(p.URLs, place, v)
		}},
		{"scripts", func(place string, v any) { fill(p.Scripts, place, v) }},
		{"gui-scripts", func(place string, v any) { fill(group(wheel.GUIScripts), place, v) }},
		{"entry-points", func(place string, v any) {
			ownTables := map[string]string{wheel.ConsoleScripts: "scripts", wheel.GUIScripts: "gui-scripts"}
			groups := r.table(place, v)
			for _, name := range slices.Sorted(maps.Keys(groups)) {
				if ownTables[name] != "" {
					r.fail(place+"."+name, fmt.Errorf("%s have a table of their own; write [project.%s]", name, ownTables[name]))
				}
				fill(group(name), place+"."+name, groups[name])
			}
		}},
		{"dependencies", func(place string, v any) { p.Requires = r.requirements(place, v) }},
		{"optional-dependencies", func(place string, v any) {
			extras := r.table(place, v)
			for _, extra := range slices.Sorted(maps.Keys(extras)) {
				p.Extras[extra] = r.requirements(place+"."+extra, extras[extra])
				judge(place + "." + extra)
			}
		}},
		{"import-names", func(place string, v any) { p.ImportNames = r.importNames(place, v) }},
		{"import-namespaces", func(place string, v any) { p.ImportNamespaces = r.importNames(place, v) }},
	}
}

// text takes one string, or nothing.
func (r *reader) text(place string, v any) string {
	s, ok := v.(string)
	if !ok && v != nil {
		r.fail(place, fmt.Errorf("%s takes one string, in quotes", keyOf(place)))
	}
	return s
}

func (r *reader) table(place string, v any) map[string]any {
	table, ok := v.(map[string]any)
	if !ok {
		r.fail(place, fmt.Errorf(`%s takes a table, as in { name = "value" }`, keyOf(place)))
	}
	return table
}

// texts takes a table of strings. If any keys are listed, it may have no others.
func (r *reader) texts(place string, v any, keys ...string) map[string]string {
	table := r.table(place, v)
	texts := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(table)) {
		if keys != nil && !slices.Contains(keys, key) {
			r.fail(place, fmt.Errorf("unknown key %q in %s; the keys here are %s", key, keyOf(place), strings.Join(keys, ", ")))
		}
		texts[key] = r.text(place+"."+key, table[key])
	}
	return texts
}

func (r *reader) requirements(place string, v any) []string {
	list := r.strings(place, v)
	for i := range list {
		list[i] = strings.TrimSpace(list[i])
	}
	return list
}

// fileOrText reads a table that has one of the keys file and text.
func (r *reader) fileOrText(place string, table map[string]string) wheel.Document {
	if (table["file"] == "") == (table["text"] == "") {
		r.fail(place, fmt.Errorf("%s takes either file or text", keyOf(place)))
	}
	if table["text"] != "" {
		return wheel.Document{Text: table["text"]}
	}
	return r.document(place, path.Clean(slashed(table["file"])))
}

// readme returns the type too, unless the file's name must tell it.
func (r *reader) readme(place string, v any) (wheel.Document, string) {
	if file, ok := v.(string); ok {
		return r.document(place, path.Clean(slashed(file))), ""
	}
	table := r.texts(place, v, "file", "text", "content-type")
	if table["content-type"] == "" {
		r.fail(place, errors.New(`a readme that is a table needs its type, as in content-type = "text/markdown"`))
	}
	return r.fileOrText(place, table), table["content-type"]
}

// license takes an SPDX expression, or the table of before PEP 639.
func (r *reader) license(place string, v any, p *wheel.Project) {
	if expression, ok := v.(string); ok {
		p.License = strings.TrimSpace(expression)
		return
	}
	license := r.fileOrText(place, r.texts(place, v, "file", "text"))
	if license.Path == "" {
		p.LicenseText = license.Text
	} else {
		p.Licenses = append(p.Licenses, license)
	}
}

func (r *reader) licenseFiles(place string, v any, p *wheel.Project) {
	for _, file := range r.files(place, v, nil) {
		if !fs.ValidPath(file) {
			r.fail(place, fmt.Errorf("license-files: %s is outside the project's folder; copy it in", file))
		}
		if license := r.document(place, file); !slices.Contains(p.Licenses, license) {
			p.Licenses = append(p.Licenses, license)
		}
	}
}

var inQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

// people returns the names of those who have no address, and the addresses of the rest.
func (r *reader) people(place string, v any) (names, addresses string) {
	var named, addressed []string
	for _, item := range items(v) {
		person := r.texts(place, item, "name", "email")
		name, email := person["name"], person["email"]
		switch {
		case name == "" && email == "":
			r.fail(place, fmt.Errorf("each of the %s needs a name or an email", keyOf(place)))
		case email == "":
			named = append(named, name)
		case name == "":
			addressed = append(addressed, email)
		case strings.ContainsAny(name, `()<>[]:;@\,."`):
			addressed = append(addressed, `"`+inQuotes.Replace(name)+`" <`+email+">")
		default:
			addressed = append(addressed, name+" <"+email+">")
		}
	}
	return strings.Join(named, ", "), strings.Join(addressed, ", ")
}

func (r *reader) importNames(place string, v any) []string {
	list := r.strings(place, v)
	for _, written := range list {
		name, mark, marked := strings.Cut(written, ";")
		if !IsImportName(strings.TrimSpace(name)) || marked && strings.TrimSpace(mark) != "private" {
			r.fail(place, fmt.Errorf(`%q is not a name that Python can import; write one such as "blur" or "_blur; private"`, written))
		}
	}
	return list
}
