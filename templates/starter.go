package templates

import (
	"bytes"
	"embed"
	"fmt"
	"io/fs"
	"regexp"
	"strings"
	"text/template"
)

//go:embed starter
var starterFiles embed.FS

var starterName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_]*$`)

// Starter returns the files of a small CUDA library with a manifest and a
// magefile, by their paths with forward slashes. The name starts its C functions.
func Starter(name string) (map[string][]byte, error) {
	if !starterName.MatchString(name) {
		return nil, fmt.Errorf("%q cannot start a C function's name; use a letter, then letters, digits and _", name)
	}
	files := map[string][]byte{}
	return files, fs.WalkDir(starterFiles, "starter", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		t, err := template.ParseFS(starterFiles, path)
		if err != nil {
			return err
		}
		var text bytes.Buffer
		err = t.Execute(&text, name)
		files[strings.NewReplacer("starter/", "", ".tmpl", "", "NAME", name).Replace(path)] = text.Bytes()
		return err
	})
}
