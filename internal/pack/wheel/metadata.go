package wheel

import (
	"regexp"
	"slices"
	"strings"
)

// headers is the text of a METADATA or WHEEL file: "Key: value" lines, which
// continue on lines that start with a blank, then an empty line and free text.
// Edits leave every other byte as it was.
type headers string

// edit passes each value of key, in any letter case, through change.
func (h headers) edit(key string, change func(value string) string) headers {
	var out strings.Builder
	rest := string(h)
	for rest != "" && rest[0] != '\n' && rest[0] != '\r' {
		field := firstField(rest)
		rest = rest[len(field):]
		if k, raw, ok := strings.Cut(field, ":"); ok && strings.EqualFold(k, key) {
			value := strings.TrimSpace(raw)
			field = k + ":" + strings.Replace(raw, value, change(value), 1)
		}
		out.WriteString(field)
	}
	return headers(out.String() + rest)
}

// firstField returns the first line of s with its continuation lines.
func firstField(s string) string {
	for i := 0; i+1 < len(s); i++ {
		if s[i] == '\n' && s[i+1] != ' ' && s[i+1] != '\t' {
			return s[:i+1]
		}
	}
	return s
}

// get returns the first value of key, or "".
func (h headers) get(key string) (first string) {
	h.edit(key, func(value string) string {
		if first == "" {
			first = value
		}
		return value
	})
	return first
}

// all returns every value of key.
func (h headers) all(key string) (values []string) {
	h.edit(key, func(value string) string {
		values = append(values, value)
		return value
	})
	return values
}

// replaced returns h without the given keys, and with more fields after the rest.
func (h headers) replaced(keys []string, more []field) headers {
	var out strings.Builder
	rest := string(h)
	for rest != "" && rest[0] != '\n' && rest[0] != '\r' {
		field := firstField(rest)
		rest = rest[len(field):]
		key, _, _ := strings.Cut(field, ":")
		if !slices.ContainsFunc(keys, func(k string) bool { return strings.EqualFold(k, key) }) {
			out.WriteString(strings.TrimSuffix(field, "\n") + "\n")
		}
	}
	added := formatFields(more...)
	if strings.HasSuffix(out.String(), "\r\n") {
		added = strings.ReplaceAll(added, "\n", "\r\n")
	}
	return headers(out.String() + added + rest)
}

func (h headers) set(key, value string) headers {
	return h.edit(key, func(string) string { return value })
}

// requiredProject matches the project name that a requirement starts with (PEP 508).
var requiredProject = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9._-]*`)

// RequiredProject returns the normalized name of the project that a requirement asks for.
func RequiredProject(requirement string) string {
	project, _ := NormalizeProject(requiredProject.FindString(requirement))
	return project
}

// renamed returns METADATA for a wheel whose name changes.
func (h headers) renamed(from, to Name) headers {
	project := h.get("Name")
	h = h.set("Version", to.Version)
	if to.Project != from.Project {
		// Keep the author's spelling in front of the suffix. The old name is now that of the plain wheel, which has the same extras.
		return h.set("Name", project+gpuSuffix).replaced(nil, []field{{"Requires-Dist", from.requirement()}})
	}

	// An extra may require the project's own other extras: "blur[png]==1.0; extra == 'all'".
	// Left alone, that would install the original wheel over this one.
	pin := from.pin()
	return h.edit("Requires-Dist", func(requirement string) string {
		requirement = relabelMarkers(requirement, from.Label, to.Label)
		required := requiredProject.FindString(requirement)
		if !from.isProject(required) {
			return requirement
		}
		versions, marker, marked := strings.Cut(requirement[len(required):], ";")
		requirement = project + pin.ReplaceAllString(versions, "${1}"+to.Version+"${2}")
		if marked {
			requirement += ";" + marker
		}
		return requirement
	})
}

// pin matches a requirement's demand for exactly n's version.
func (n Name) pin() *regexp.Regexp {
	return regexp.MustCompile(`(==\s*)` + regexp.QuoteMeta(n.Version) + `([\s,;)]|$)`)
}
