package wheel

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	// A marker follows a semicolon. After a URL, which may hold one, a blank must come first.
	markerStart    = regexp.MustCompile(`;`)
	markerAfterURL = regexp.MustCompile(`\s;|;\s`)
)

func (p Project) checkExtras() error {
	spellings := map[string]string{}
	for _, extra := range slices.Sorted(maps.Keys(p.Extras)) {
		normal, err := NormalizeProject(extra)
		if err != nil {
			return fmt.Errorf("%q cannot name an extra: use ASCII letters and digits, with '-', '_' or '.' between them", extra)
		}
		if other, ok := spellings[normal]; ok {
			return fmt.Errorf("installers take %q and %q for the same extra: remove one", other, extra)
		}
		spellings[normal] = extra
	}
	return nil
}

func (p Project) extraRequirements() (all []string) {
	for _, extra := range slices.Sorted(maps.Keys(p.Extras)) {
		all = append(all, p.Extras[extra]...)
	}
	return all
}

func (p Project) extraFields() (fields []field) {
	for _, extra := range slices.Sorted(maps.Keys(p.Extras)) {
		normal, _ := NormalizeProject(extra)
		fields = append(fields, field{"Provides-Extra", normal})
		for _, requirement := range p.Extras[extra] {
			fields = append(fields, field{"Requires-Dist", onlyWith(normal, requirement)})
		}
	}
	return fields
}

// onlyWith returns a requirement that holds only when the extra is asked for.
func onlyWith(extra, requirement string) string {
	start, separator := markerStart, "; "
	beforeSemicolon, _, _ := strings.Cut(requirement, ";")
	if strings.Contains(beforeSemicolon, "@") {
		start, separator = markerAfterURL, " ; "
	}
	condition := fmt.Sprintf("extra == %q", extra)
	parts := start.Split(requirement, 2)
	if len(parts) == 2 {
		condition = "(" + strings.TrimSpace(parts[1]) + ") and " + condition
	}
	return strings.TrimSpace(parts[0]) + separator + condition
}
