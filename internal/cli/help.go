package cli

import (
	"cmp"
	"fmt"
	"io"
	"runtime"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/cuthin/cuthin/internal/version"
)

// versionFlag, like --help, acts before the rest of the line is judged.
type versionFlag bool

func (versionFlag) BeforeReset(line *kong.Context) error {
	v := struct {
		Version string `json:"version"`
		Go      string `json:"go"`
		OS      string `json:"os"`
		Arch    string `json:"arch"`
	}{version.Name(), runtime.Version(), runtime.GOOS, runtime.GOARCH}
	json := slices.ContainsFunc(line.Flags(), func(f *kong.Flag) bool { return f.Name == "json" && line.FlagValue(f) == true })
	c := &Console{Out: line.Stdout, Err: line.Stderr, JSON: json}
	if err := c.Result(v, func(w io.Writer) { fmt.Fprintf(w, "cuthin %s (%s, %s/%s)\n", v.Version, v.Go, v.OS, v.Arch) }); err != nil {
		return err
	}
	line.Exit(exitDone)
	return nil
}

type helpCommand struct {
	Command []string `arg:"" optional:"" help:"The command. The default is a list of them all."`
}

func (helpCommand) Help() string {
	return `Example:

	cuthin help symbols diff`
}

// Validate makes an unknown command a mistake of usage.
func (h helpCommand) Validate(line *kong.Context) error {
	_, err := h.find(line.Model.Node)
	return err
}

func (h helpCommand) find(node *kong.Node) (*kong.Node, error) {
	for _, name := range h.Command {
		next := subcommand(node, name)
		if next == nil {
			return nil, fmt.Errorf("%s has no command %q", node.FullPath(), name)
		}
		node = next
	}
	return node, nil
}

func (h helpCommand) Run(line *kong.Context, c *Console) error {
	node, err := h.find(line.Model.Node)
	if err != nil {
		return err
	}
	if c.JSON {
		return c.Result(describe(node), nil)
	}
	asked, err := kong.Trace(line.Kong, h.Command)
	if err != nil {
		return err
	}
	return asked.PrintUsage(false)
}

func subcommand(node *kong.Node, name string) *kong.Node {
	for _, child := range node.Children {
		if child.Name == name {
			return child
		}
	}
	return nil
}

// A commandHelp is what --help says of a command, as data.
type commandHelp struct {
	Name      string        `json:"name"`
	Usage     string        `json:"usage"`
	Help      string        `json:"help"`
	Detail    string        `json:"detail,omitempty"`
	Arguments []valueHelp   `json:"arguments,omitempty"`
	Flags     []valueHelp   `json:"flags,omitempty"` // without those of the commands above
	Commands  []commandHelp `json:"commands,omitempty"`
}

type valueHelp struct {
	Name  string `json:"name"`
	Short string `json:"short,omitempty"`
	Value string `json:"value,omitempty"` // what a flag takes
	Help  string `json:"help"`
}

func describe(node *kong.Node) commandHelp {
	d := commandHelp{Name: node.FullPath(), Help: node.Help, Detail: node.Detail}
	d.Usage = "cuthin " + node.Summary()
	if node.Parent == nil {
		d.Usage = "cuthin <command> [flags]"
	}
	for _, arg := range node.Positional {
		d.Arguments = append(d.Arguments, valueHelp{Name: arg.Summary(), Help: arg.Help})
	}
	for _, f := range node.Flags {
		v := valueHelp{Name: "--" + f.Name, Help: f.Help}
		if f.Short != 0 {
			v.Short = "-" + string(f.Short)
		}
		if takesValue(f) {
			v.Value = cmp.Or(f.PlaceHolder, f.FormatPlaceHolder())
		}
		if !f.Hidden {
			d.Flags = append(d.Flags, v)
		}
	}
	for _, child := range node.Children {
		if !child.Hidden {
			d.Commands = append(d.Commands, describe(child))
		}
	}
	return d
}

func takesValue(f *kong.Flag) bool { return !f.IsBool() && !f.IsCounter() }
