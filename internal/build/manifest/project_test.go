package manifest

import (
	"strings"
	"testing"
)

func TestMistakesInTheRestOfAProject(t *testing.T) {
	const (
		program  = "[[program]]\nname = 'a'\nsources = 'src/b.cu'\n"
		generate = "[[generate]]\ncommand = 'true'\n"
		output   = "outputs = '${GENERATED}/a.h'\n"
	)
	for text, want := range map[string]string{
		program + "exports = 'a'":                         ":8: exports is a key of a library",
		program + "[program.linux]\nexports = 'a'":        ":9: exports is a key of a library",
		program + "test = 'yes'":                          "true or false",
		program + program:                                 "two [[program]] tables are named a",
		"[program]\nname = 'a'":                           "write [[program]], with two brackets",
		generate:                                          "must name the files that it writes",
		"[[generate]]\n" + output:                         "either a command or a template",
		generate + "outputs = 'src/b.cu'":                 `write "${GENERATED}/b.cu"`,
		generate + "outputs = '${GENERATED}/../../a.cu'":  "not a file in the generated folder",
		generate + "outputs = '${GENERATED}/*.cu'":        "is a pattern",
		generate + output + generate + output:             "would be written twice",
		generate + output + "inputs = '${GENERATED}/a.h'": "add it to the outputs",
		generate + output + "values = {A = 1.10}":         "needs quotes",
		"include_dirs = '${GENERATED}'":                   "nothing is generated",
		"headers = '!*.txt'":                              "names no folder",
		"headers = ['src', '![']":                         "syntax error in pattern",
		"cmake_name = 'a) message(b'":                     "not a target's name",
		"pkg_config = '--version'":                        "not a package's name",
	} {
		if _, err := loadText(t, minimal+text, "linux"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngot %v\nwant %q", text, err, want)
		}
	}
}

func TestHeadersLeaveOut(t *testing.T) {
	m, err := loadText(t, minimal+"headers = ['./src/', '!**/*.cu', '!src/old/', '!deep/private.h']", "linux")
	if err != nil {
		t.Fatal(err)
	}
	h := m.Libraries[0].Headers
	for name, want := range map[string]bool{"b.h": false, "deep": false, "b.cu": true, "deep/a.cu": true, "old": true, "deep/private.h": true} {
		if got := h.LeavesOut(h.Folders[0], name); got != want {
			t.Errorf("whether %s is left out: %t", name, got)
		}
	}
}
