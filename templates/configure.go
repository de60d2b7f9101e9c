package templates

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

var (
	placeholder = regexp.MustCompile(`@([A-Za-z_]\w*)@|\$\{([A-Za-z_]\w*)\}`)
	cmakeDefine = regexp.MustCompile(`^(\s*#\s*)cmakedefine(01)?[ \t]+(\w+)([^\r\n]*)`)
)

// Configure fills in a project's own template, as CMake's configure_file does.
// Unlike there, @NAME@ without a value is an error, and ${NAME} without one stays.
func Configure(template string, values map[string]string) (string, error) {
	var text strings.Builder
	number := 0
	for line := range strings.Lines(template) {
		number++
		missing := ""
		text.WriteString(placeholder.ReplaceAllStringFunc(decideDefine(line, values), func(word string) string {
			name := strings.Trim(word, "@${}")
			if value, ok := values[name]; ok {
				return value
			}
			if word[0] == '@' && missing == "" {
				missing = name
			}
			return word
		}))
		if missing != "" {
			return "", fmt.Errorf("line %d has @%s@, which has no value; add %[2]s to values", number, missing)
		}
	}
	return text.String(), nil
}

// decideDefine turns a #cmakedefine into what the compiler takes. A name without a value is off.
func decideDefine(line string, values map[string]string) string {
	m := cmakeDefine.FindStringSubmatch(line)
	if m == nil {
		return line
	}
	start, name, rest, end := m[1], m[3], m[4], line[len(m[0]):]
	value := strings.ToUpper(values[name])
	off := slices.Contains([]string{"", "0", "OFF", "NO", "N", "FALSE", "IGNORE", "NOTFOUND"}, value) || strings.HasSuffix(value, "-NOTFOUND")
	switch zeroOrOne := m[2] != ""; {
	case zeroOrOne && off:
		return start + "define " + name + " 0" + end
	case zeroOrOne:
		return start + "define " + name + " 1" + end
	case off:
		return "/* #undef " + name + " */" + end
	}
	return start + "define " + name + rest + end
}
