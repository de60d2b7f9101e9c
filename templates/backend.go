package templates

import (
	"bytes"
	_ "embed"
	"strconv"
	"text/template"
)

//go:embed editable.py.tmpl
var editableText string

// EditableFinder returns a module that, once imported, has Python look for a
// package, such as "acme.blur", both beside that module and in the folder sources.
func EditableFinder(pkg, sources string) ([]byte, error) {
	t, err := template.New("editable").Parse(editableText)
	if err != nil {
		return nil, err
	}
	var text bytes.Buffer
	// Python reads Go's escapes of characters as Go does.
	err = t.Execute(&text, struct{ Package, Sources string }{strconv.QuoteToASCII(pkg), strconv.QuoteToASCII(sources)})
	return text.Bytes(), err
}
