package link

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/build/steps"
	"github.com/cuthin/cuthin/internal/safefile"
	"github.com/cuthin/cuthin/templates"
)

// The generated folder is on the include path, so any file in it may change a
// compile. For a rebuild to equal a clean build, it holds the generators'
// outputs and nothing else. Generators run one at a time, which shows whose a
// stray file is.

// A Generator makes sources or headers before the compiles, by a command or from a template.
type Generator struct {
	// Command is a program and its arguments. It runs in the project's folder, with no shell.
	Command []string
	// Template is a file in which Values take the place of each @NAME@. It has one output.
	Template string
	Values   map[string]string

	Inputs  []string
	Outputs []string // inside the project's GeneratedDir
}

// addGenerators plans the generators. It must come before the steps that wait for them.
func (p *Plan) addGenerators() error {
	for _, g := range p.project.Generators {
		outputs := argPaths(g.Outputs)
		outside := func(file string) bool { return !strings.HasPrefix(file, argPath(p.project.GeneratedDir)+"/") }
		if len(outputs) == 0 || slices.ContainsFunc(outputs, outside) || (g.Template == "") == (len(g.Command) == 0) {
			return errors.New("a generator needs a command or a template, and outputs in the generated folder")
		}
		step := p.templateStep(g, outputs[0])
		if g.Template == "" {
			step = p.commandStep(g, outputs)
		}
		step.Label = "generate " + strings.TrimPrefix(outputs[0], argPath(p.project.GeneratedDir)+"/")
		step.Outputs = outputs
		p.add(step)
		p.generated = slices.Concat(p.generated, outputs)
	}
	return nil
}

func (p *Plan) templateStep(g Generator, output string) steps.Step {
	return steps.Step{
		Inputs: argPaths(append([]string{g.Template}, g.Inputs...)),
		Key:    fmt.Sprintf("%q", g.Values),
		Func: func(context.Context) error {
			template, err := os.ReadFile(p.resolve(g.Template))
			if err != nil {
				return err
			}
			text, err := templates.Configure(safefile.Text(template), g.Values)
			if err != nil {
				return fmt.Errorf("%s: %w", g.Template, err)
			}
			return safefile.WriteFile(p.resolve(output), []byte(text), 0o644)
		},
	}
}

func (p *Plan) commandStep(g Generator, outputs []string) steps.Step {
	// A file that the command names is an input, even if nobody said so.
	inputs := slices.Clone(g.Inputs)
	for _, word := range g.Command[1:] {
		info, err := os.Stat(p.resolve(word))
		isSource := err == nil && info.Mode().IsRegular() && !safefile.Within(p.resolve(word), p.resolve(p.project.GeneratedDir))
		if isSource || slices.Contains(p.generated, argPath(word)) {
			inputs = append(inputs, word)
		}
	}
	inputs = argPaths(inputs)
	program := lookPath(g.Command[0], p.resolve(g.Command[0]))
	return steps.Step{
		Args:   g.Command,
		Inputs: inputs,
		Key:    fmt.Sprintf("%q %q %s", inputs, outputs, steps.Identity(program)),
		Check:  func(string) error { return p.checkGenerated(outputs) },
		Explain: func(string) string {
			if lookPath(g.Command[0]) == "" && !strings.Contains(g.Command[0], "/") {
				return fmt.Sprintf(`%s is not a program on PATH; install it, or for a script of the project write "./%[1]s"`, g.Command[0])
			}
			return ""
		},
	}
}

// willExist reports whether there is a file once the generators have run.
func (p *Plan) willExist(file string) bool {
	if len(p.generated) > 0 && strings.HasPrefix(file, argPath(p.project.GeneratedDir)+"/") {
		return slices.Contains(p.generated, file)
	}
	_, err := os.Stat(p.resolve(file))
	return err == nil
}

// checkGenerated holds a command that has run to its list of outputs.
func (p *Plan) checkGenerated(outputs []string) error {
	strays, err := p.strayFiles()
	if err != nil {
		return err
	}
	for _, file := range outputs {
		if info, err := os.Stat(p.resolve(file)); err != nil || info.IsDir() {
			return fmt.Errorf("the command did not write the file %s; give it that path, or correct outputs", file)
		}
	}
	if len(strays) > 0 {
		return fmt.Errorf("the command also wrote %s; add each file that it writes there to outputs", strays[0])
	}
	return nil
}

// strayFiles returns what lies in the generated folder, and is neither an output nor the folder of one.
func (p *Plan) strayFiles() (strays []string, err error) {
	folder := argPath(p.project.GeneratedDir)
	expected := map[string]bool{}
	for _, file := range p.generated {
		for name := strings.TrimPrefix(file, folder+"/"); name != "."; name = path.Dir(name) {
			expected[name] = expected[name] || file == folder+"/"+name
		}
	}
	err = fs.WalkDir(os.DirFS(p.resolve(folder)), ".", func(name string, entry fs.DirEntry, err error) error {
		isOutput, known := expected[name]
		if err != nil || name == "." || known && isOutput != entry.IsDir() {
			return err
		}
		strays = append(strays, folder+"/"+name)
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return strays, err
}

// clearGenerated removes what the generators of earlier builds wrote, and these do not.
func (p *Plan) clearGenerated() error {
	if len(p.generated) == 0 {
		return nil
	}
	strays, err := p.strayFiles()
	for _, file := range strays {
		err = cmp.Or(err, os.RemoveAll(filepath.FromSlash(p.resolve(file))))
	}
	return err
}
