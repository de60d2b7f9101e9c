package manifest

import (
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/cuthin/cuthin/link"
)

const (
	// generatedVariable stands for the folder that [[generate]] tables write to.
	generatedVariable = "${GENERATED}"
	// generatedName is that folder in the build folder, which other tools may share. Builds remove files from it.
	generatedName = "cuthin-generated"
)

type generateTable struct {
	Command  any    `toml:"command"`
	Template string `toml:"template"`
	Values   any    `toml:"values"`
	Inputs   any    `toml:"inputs"`
	Outputs  any    `toml:"outputs"`
}

// generator reads a [[generate]] table. From then on its outputs count as files that exist.
func (r *reader) generator(table string, t generateTable) link.Generator {
	g := link.Generator{
		Command:  r.command(table+".command", t.Command),
		Template: r.file(table+".template", t.Template),
		Values:   r.templateValues(table+".values", t.Values),
		Inputs:   r.files(table+".inputs", t.Inputs, nil),
	}
	for _, written := range r.strings(table+".outputs", t.Outputs) {
		output := r.output(table+".outputs", written)
		g.Outputs = append(g.Outputs, output)
		r.outputs = append(r.outputs, output)
	}
	switch {
	case (len(g.Command) == 0) == (g.Template == ""):
		r.fail(table, errors.New(`[[generate]] takes either a command or a template, as in command = ["python3", "gen.py"]`))
	case len(g.Outputs) == 0:
		r.fail(table, errors.New(`[[generate]] must name the files that it writes, as in outputs = ["${GENERATED}/table.cu"]`))
	case g.Template != "" && len(g.Outputs) > 1:
		r.fail(table+".outputs", errors.New("a template makes one file; give each a [[generate]] table of its own"))
	case g.Template == "" && t.Values != nil:
		r.fail(table+".values", errors.New("values are for a template; give a command its values as arguments"))
	}
	return g
}

// command leaves the arguments as they are written, but for ${GENERATED}.
func (r *reader) command(place string, v any) []string {
	words := r.strings(place, v)
	if _, oneString := v.(string); oneString {
		words = r.flags(place, v)
	}
	if len(words) == 0 || words[0] == "" {
		return nil
	}
	command := []string{r.program(place, words[0])}
	for _, word := range words[1:] {
		command = append(command, strings.ReplaceAll(word, generatedVariable, r.generatedDir))
	}
	return command
}

func (r *reader) templateValues(place string, v any) map[string]string {
	table, ok := v.(map[string]any)
	if !ok && v != nil {
		r.fail(place, errors.New(`values takes a table, as in { VERSION = "1.2", FAST = true }`))
	}
	values := map[string]string{}
	for name, value := range table {
		if _, fraction := value.(float64); fraction {
			r.version(place+"."+name, value)
		}
		values[name] = r.macroValue(place+"."+name, value)
	}
	return values
}

func (r *reader) output(place, written string) string {
	literal, _ := r.expand(place, written)
	file := path.Clean(literal)
	overlaps := func(other string) bool { return isBelow(file, other) || isBelow(other, file) }
	switch {
	case !r.isGenerated(file) || file == r.generatedDir:
		r.fail(place, fmt.Errorf(`outputs: %q is not a file in the generated folder; write "%s/%s"`, written, generatedVariable, path.Base(file)))
	case strings.ContainsAny(written, "*?"):
		r.fail(place, fmt.Errorf("outputs: %q is a pattern; name each file", written))
	case slices.ContainsFunc(r.outputs, overlaps):
		r.fail(place, fmt.Errorf("outputs: %q would be written twice; name it once", written))
	}
	return file
}

// isBelow reports whether a clean path is the folder, or lies in it.
func isBelow(file, folder string) bool { return strings.HasPrefix(file+"/", folder+"/") }

// isGenerated reports whether a path is to be judged by the outputs, and not by what an earlier build left.
func (r *reader) isGenerated(file string) bool {
	return r.generatedDir != "" && isBelow(path.Clean(file), r.generatedDir)
}

// globOutputs is glob, for the files that are yet to be generated.
func (r *reader) globOutputs(pattern string) ([]string, error) {
	if !doublestar.ValidatePattern(pattern) {
		return nil, doublestar.ErrBadPattern
	}
	sorted := slices.Sorted(slices.Values(r.outputs))
	return slices.DeleteFunc(sorted, func(file string) bool { return !doublestar.MatchUnvalidated(pattern, file) }), nil
}
