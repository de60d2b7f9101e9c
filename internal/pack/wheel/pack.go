package wheel

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/cuthin/cuthin/internal/pack/zip"
)

// A Project is what METADATA says of a new wheel. Only Name and Version are required.
type Project struct {
	Name, Version               string
	Summary                     string
	Keywords, Classifiers       []string
	Author, AuthorEmail         string
	Maintainer, MaintainerEmail string
	License                     string // an SPDX expression
	LicenseText                 string // in place of one
	RequiresPython              string
	Requires                    []string
	Extras                      map[string][]string          // more requirements, by the extra's name
	Scripts                     map[string]string            // "package.module:function", by the command's name
	EntryPoints                 map[string]map[string]string // of the other groups, by group and name
	URLs                        map[string]string            // by label
	Readme                      Document
	ReadmeType                  string // the default follows the readme's extension
	Licenses                    []Document

	ImportNames, ImportNamespaces []string
}

// A Document is a text file of the project, by its relative path.
type Document struct{ Path, Text string }

// A Source is a file for a new wheel.
type Source struct {
	Path       string
	Content    zip.Content
	Executable bool
}

// The shapes of a version specifier and of a requirement (PEP 508). Installers judge the rest.
const (
	specifier  = `(~=|===?|!=|<=?|>=?)\s*[0-9][\w.*+!-]*`
	specifiers = specifier + `(\s*,\s*` + specifier + `)*`
)

var (
	specifiersPattern  = regexp.MustCompile(`^` + specifiers + `$`)
	requirementPattern = regexp.MustCompile(`^[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?\s*(\[[\w.,\s-]*\])?\s*` +
		`(` + specifiers + `|\(\s*` + specifiers + `\s*\)|@\s*\S+)?\s*(;\s*\S.*)?$`)
	readmeTypes = map[string]string{".md": "text/markdown", ".rst": "text/x-rst"}
)

// Check reports the first value of p that METADATA could not hold.
func (p Project) Check() error {
	if _, err := NormalizeProject(p.Name); err != nil {
		return err
	}
	if _, err := NormalizeVersion(p.Version); err != nil {
		return err
	}
	if p.RequiresPython != "" && !specifiersPattern.MatchString(p.RequiresPython) {
		return fmt.Errorf("%q is not a range of Python versions: write it like \">=3.9\"", p.RequiresPython)
	}
	if err := cmp.Or(p.checkExtras(), p.checkEntryPoints()); err != nil {
		return err
	}
	for _, requirement := range slices.Concat(p.Requires, p.extraRequirements()) {
		if !requirementPattern.MatchString(requirement) {
			return fmt.Errorf("%q is not a requirement: write it like \"numpy>=1.24\"", requirement)
		}
	}
	for _, field := range p.fields() {
		if strings.ContainsFunc(field.value, unicode.IsControl) {
			return fmt.Errorf("%q must be one line of plain text", field.value)
		}
	}
	for label := range p.URLs {
		if label == "" || strings.Contains(label, ",") {
			return fmt.Errorf("%q cannot label a URL: use a few words without a comma", label)
		}
	}
	return nil
}

type field struct{ key, value string }

func (p Project) fields() []field {
	version := "2.4"
	if len(p.ImportNames)+len(p.ImportNamespaces) > 0 {
		version = "2.5"
	}
	fields := []field{
		{"Metadata-Version", version},
		{"Name", p.Name},
		{"Version", p.Version},
		{"Summary", p.Summary},
		{"Keywords", strings.Join(p.Keywords, ",")},
		{"Author", p.Author},
		{"Author-email", p.AuthorEmail},
		{"Maintainer", p.Maintainer},
		{"Maintainer-email", p.MaintainerEmail},
		{"License-Expression", p.License},
	}
	add := func(key string, values []string) {
		for _, value := range values {
			fields = append(fields, field{key, value})
		}
	}
	add("Classifier", p.Classifiers)
	add("Import-Name", p.ImportNames)
	add("Import-Namespace", p.ImportNamespaces)
	for _, license := range p.Licenses {
		fields = append(fields, field{"License-File", license.Path})
	}
	for _, label := range slices.Sorted(maps.Keys(p.URLs)) {
		fields = append(fields, field{"Project-URL", label + ", " + p.URLs[label]})
	}
	fields = append(fields, field{"Requires-Python", p.RequiresPython})
	add("Requires-Dist", p.Requires)
	fields = append(fields, p.extraFields()...)
	if p.Readme.Text != "" {
		kind := cmp.Or(p.ReadmeType, readmeTypes[strings.ToLower(path.Ext(p.Readme.Path))], "text/plain")
		fields = append(fields, field{"Description-Content-Type", kind})
	}
	return fields
}

// metadata returns the text of METADATA, with more fields after the project's.
func (p Project) metadata(more ...field) headers {
	lines := strings.FieldsFunc(p.LicenseText, func(r rune) bool { return r == '\n' || r == '\r' })
	license := field{"License", strings.Join(lines, "\n        ")}
	text := formatFields(slices.Concat(p.fields(), []field{license}, more)...)
	if p.Readme.Text != "" {
		text += "\n" + p.Readme.Text
	}
	return headers(text)
}

func formatFields(fields ...field) string {
	var text strings.Builder
	for _, f := range fields {
		if f.value != "" {
			fmt.Fprintf(&text, "%s: %s\n", f.key, f.value)
		}
	}
	return text.String()
}

// A Tag says which interpreters and systems a wheel is for.
type Tag struct{ Python, ABI, Platform string }

// AnyPython returns the tag of a wheel that holds no extension module.
func AnyPython(platform string) Tag { return Tag{"py3", "none", platform} }

// Pack returns a new wheel. Its members are dated 1980.
func Pack(p Project, tag Tag, sources []Source) (*Wheel, error) {
	if err := p.Check(); err != nil {
		return nil, err
	}
	project, _ := NormalizeProject(p.Name)
	p.Version, _ = NormalizeVersion(p.Version)
	w := &Wheel{
		Name:     Name{Project: project, Version: p.Version, Python: tag.Python, ABI: tag.ABI, Platform: tag.Platform},
		metadata: p.metadata(),
		made:     zip.TimeOf(time.Time{}),
	}
	w.distInfo = w.Name.stem() + ".dist-info"

	for _, s := range sources {
		w.Files = append(w.Files, zip.NewEntry(s.Path, s.Content, s.Executable, w.made))
	}
	slices.SortStableFunc(w.Files, func(a, b zip.Entry) int { return strings.Compare(a.Name, b.Name) })
	for _, license := range p.Licenses {
		w.put("licenses/"+license.Path, []byte(license.Text))
	}
	if text := p.entryPoints(); text != nil {
		w.put("entry_points.txt", text)
	}
	return w, w.finish()
}

// finish adds the files that describe a new wheel, and checks its paths.
func (w *Wheel) finish() error {
	w.put("METADATA", []byte(w.metadata))
	fields := []field{
		{"Wheel-Version", "1.0"},
		{"Generator", "cuthin"},
		{"Root-Is-Purelib", strconv.FormatBool(w.Name.Platform == anyPlatform)},
	}
	// A file's name joins several platforms with dots, but WHEEL lists each.
	for platform := range strings.SplitSeq(w.Name.Platform, ".") {
		fields = append(fields, field{"Tag", w.Name.Python + "-" + w.Name.ABI + "-" + platform})
	}
	w.put("WHEEL", []byte(formatFields(fields...)))
	if err := w.checkPaths(); err != nil {
		return err
	}
	return w.findDistInfo()
}
