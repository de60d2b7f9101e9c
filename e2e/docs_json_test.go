//go:build unix

package e2e

import (
	"encoding/json"
	"regexp"
	"strings"
	"testing"
)

// hasField reports whether a value has a field such as files[].size, in the first element of each list.
func hasField(value any, path string) bool {
	for name := range strings.SplitSeq(path, ".") {
		name, isList := strings.CutSuffix(name, "[]")
		object, _ := value.(map[string]any)
		var found bool
		if value, found = object[name]; !found {
			return false
		}
		if list, _ := value.([]any); isList && len(list) > 0 {
			value = list[0]
		}
	}
	return true
}

func TestDocsNameRealJSONFields(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	r.write("a-1-py3-none-linux_x86_64.whl", r.sampleWheel())
	for command, arguments := range map[string]string{
		"thin":    "wheel -o small",
		"inspect": "wheel",
		"check":   "wheel",
		"verify":  "wheel wheel",
		"wheel":   "a-1-py3-none-linux_x86_64.whl -o wheels",
	} {
		var result any
		r.must(json.Unmarshal([]byte(r.cuthin(0, command+" --json --arch 90 "+arguments).Stdout), &result))
		_, section, _ := strings.Cut(readPage(t, "docs/json.md"), "\n## "+command+"\n")
		section, _, _ = strings.Cut(section, "\n## ")
		rows := regexp.MustCompile("(?m)^\\| `([^|]*)` \\|").FindAllStringSubmatch(section, -1)
		if len(rows) == 0 {
			t.Errorf("the page has no table for %s", command)
		}
		for _, row := range rows {
			for field := range strings.SplitSeq(row[1], "`, `") {
				if !hasField(result, field) {
					t.Errorf("%s prints no field %s", command, field)
				}
			}
		}
	}
}
