//go:build unix

package e2e

import (
	"encoding/json"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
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
	r := newImageRig(t)
	r.write("a-1-py3-none-linux_x86_64.whl", r.sampleWheel())
	r.write("scale.o", r.fixture("scale.o"))
	image := r.layout("image")
	image.tag(image.image("amd64", "gzip", r.twoLayers()...))
	cuda := r.smallProject()
	// Each heading of the page has the runs that, together, must show its fields.
	runs := map[string][]string{
		"thin":          {"wheel --arch 90 -o small", "image --arch 90 -o small-image"},
		"inspect":       {"wheel --arch 90"},
		"check":         {"wheel --arch 90"},
		"verify":        {"wheel wheel --arch 90"},
		"wheel":         {"a-1-py3-none-linux_x86_64.whl --arch 90 -o wheels"},
		"blame":         {"wheel"},
		"diff":          {"scale.o wheel"},
		"release":       {"-f project"},
		"test":          {"-f project"},
		"install":       {"-f project --prefix installed"},
		"symbols audit": {"wheel"},
	}
	for _, section := range strings.Split(readPage(t, "docs/json.md"), "\n## ")[1:] {
		command, _, _ := strings.Cut(section, "\n")
		results := make([]any, len(runs[command]))
		for i, arguments := range runs[command] {
			r.must(json.Unmarshal([]byte(r.try(testkit.Cuthin(t), command+" --json "+arguments, cuda).Stdout), &results[i]))
		}
		rows := regexp.MustCompile("(?m)^\\| `([^|]*)` \\|").FindAllStringSubmatch(section, -1)
		if len(rows) == 0 {
			t.Errorf("the page has no table for %s", command)
		}
		for _, row := range rows {
			for field := range strings.SplitSeq(row[1], "`, `") {
				if !slices.ContainsFunc(results, func(result any) bool { return hasField(result, field) }) {
					t.Errorf("%s prints no field %s", command, field)
				}
			}
		}
		delete(runs, command)
	}
	r.equal("the commands that the page lacks", runs, map[string][]string{})
}
