package wheel

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// judgeMetadata allows the new name wherever the old one stood, and in the name style the requirement on the plain wheel.
func (d *Derived) judgeMetadata() error {
	before, oldText := d.from.metadata.cut()
	after, newText := d.to.metadata.cut()
	err := d.judgeFields(before, after)
	if err == nil && oldText != newText {
		err = errors.New("its description changed")
	}
	if err != nil {
		return fmt.Errorf("%s/METADATA: %w", d.to.distInfo, err)
	}
	return nil
}

func (d *Derived) judgeFields(before, after []field) error {
	if origin := d.from.Origin(StyleName); d.style == StyleName && origin == d.from.Name {
		before = append(before, field{"Requires-Dist", origin.Project + "==" + origin.Version})
	}
	for i, f := range after {
		if i >= len(before) {
			return fmt.Errorf("%q was added", f.key+": "+f.value)
		}
		if f != before[i] && d.to.Name.without(f) != d.from.Name.without(before[i]) {
			return fmt.Errorf("%q became %q", before[i].key+": "+before[i].value, f.key+": "+f.value)
		}
	}
	if len(before) > len(after) {
		missing := before[len(after)]
		return fmt.Errorf("%q is missing", missing.key+": "+missing.value)
	}
	return nil
}

// without returns a field with a placeholder wherever it states a part of the name.
func (n Name) without(f field) field {
	const placeholder = "\n\n" // which no value can hold
	switch key := strings.ToLower(f.key); {
	case key == "name" && n.isProject(f.value), key == "version" && n.is(n.Project, f.value):
		f.value = placeholder
	case key == "requires-dist":
		f.value = relabelMarkers(f.value, n.Label, placeholder)
		if project := requiredProject.FindString(f.value); n.isProject(project) {
			f.value = placeholder + n.pin().ReplaceAllString(f.value[len(project):], "${1}"+placeholder+"${2}")
		}
	}
	return f
}

// cut returns the fields, and the free text after them.
func (h headers) cut() (fields []field, text string) {
	text = string(h)
	for text != "" && !slices.Contains([]byte("\r\n"), text[0]) {
		line := firstField(text)
		text = text[len(line):]
		key, value, _ := strings.Cut(line, ":")
		fields = append(fields, field{key, strings.TrimSpace(value)})
	}
	return fields, text
}
