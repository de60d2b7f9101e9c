// Package cli is cuthin's command line: flags, printing and progress. Each
// command is a struct of its arguments, whose Run method calls a library and
// prints what that returns. The mage targets run the same structs.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"runtime"
	"slices"
	"strings"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/cuthin/cuthin/bundle"
)

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

type cli struct {
	JSON    bool        `help:"Print the result as JSON."`
	Version versionFlag `help:"Print cuthin's version."`

	Thin    Thin         `cmd:"" help:"Cut a binary, folder, archive or container image down to some GPUs."`
	Verify  Verify       `cmd:"" help:"Prove that a thinned file runs the same code as its original."`
	Inspect Inspect      `cmd:"" help:"Show where the bytes are, and what thinning would save."`
	Check   Check        `cmd:"" help:"Say whether binaries run on some GPUs, and what to build for them."`
	Blame   Blame        `cmd:"" help:"Say which templates, kernels or sources make the device code big."`
	Diff    Diff         `cmd:"" help:"Show what grew between two builds, and fail if it is too much."`
	Prune   pruneCommand `cmd:"" help:"Replace nvprune: take its flags, and work on linked files too."`
	Build   Build        `cmd:"" help:"Build the libraries that a manifest, cuthin.toml, describes."`
	Release Release      `cmd:"" help:"Build once, then write a small copy of each library for each GPU."`
	Test    Test         `cmd:"" help:"Run a manifest's test programs against the variant for this machine."`
	Install Install      `cmd:"" help:"Install a manifest's libraries, for other projects to build against."`
	Init    Init         `cmd:"" help:"Start a project."`
	Doctor  Doctor       `cmd:"" help:"Show the toolchain, the driver and the GPUs."`
	Wheel   Wheel        `cmd:"" help:"Make one small Python wheel per GPU from a fat one."`
	Symbols Symbols      `cmd:"" help:"List, compare and audit exports, and write .def files and import libraries."`

	Backend    backendCommand    `cmd:"" hidden:"" help:"Build a wheel or an sdist for a Python installer."`
	Completion completionCommand `cmd:"" help:"Print a script that completes commands, flags and GPUs in a shell."`
	Help       helpCommand       `cmd:"" help:"Show the help of a command."`
}

// newParser returns the grammar of the command line, which parses into flags.
func newParser(flags *cli) *kong.Kong {
	return kong.Must(flags, kong.Name("cuthin"),
		kong.Description("Build CUDA libraries, cut any binary down to the GPUs that will run it, and find out why it is big."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}))
}

// Main runs a command line, which starts with the name of the program, and returns the exit code.
func Main(line []string) int {
	// Go collects garbage whenever the heap has doubled, which for a small heap is every few
	// milliseconds. This untouched block makes the heap look larger, at the cost of as much more garbage.
	defer runtime.KeepAlive(make([]byte, 8<<20))

	args := pruneArgs(line[0], line[1:])
	signals := []os.Signal{os.Interrupt, syscall.SIGTERM}
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signals = append(signals, syscall.SIGHUP)
	}
	ctx, stop := signal.NotifyContext(context.Background(), signals...)
	defer stop()
	// The first signal asks for a clean stop; a second one is not caught.
	context.AfterFunc(ctx, stop)

	var flags cli
	parser := newParser(&flags)
	switch {
	case len(args) == 0:
		args = []string{"--help"}
	case args[0] == completeCommand:
		for _, line := range complete(parser.Model.Node, args[1:]) {
			fmt.Println(line)
		}
		return exitDone
	}
	console := &Console{Out: os.Stdout, Err: os.Stderr}
	console.Names(namesIn(args)...)
	command, err := parser.Parse(args)
	if err != nil {
		name := parser.Model.Name
		if e, ok := errors.AsType[*kong.ParseError](err); ok && e.Context != nil && e.Context.Selected() != nil {
			name = e.Context.Selected().FullPath()
		}
		console.JSON = asksForJSON(args)
		console.Fail(fmt.Errorf("%w; see %s --help", err, name))
		return exitUsage
	}

	console.JSON = flags.JSON
	err = runCommand(ctx, command, console)
	if err == nil {
		return exitDone
	}
	if ctx.Err() != nil {
		err = errors.New("interrupted; no file was left half-written")
	}
	console.Fail(err)
	if _, usage := errors.AsType[*bundle.UsageError](err); usage {
		return exitUsage
	}
	return exitFailed
}

// readOnly are commands with nothing to clean up, so an interrupt need not wait for them.
var readOnly = []string{"cuthin symbols list", "cuthin symbols diff", "cuthin symbols audit"}

func runCommand(ctx context.Context, command *kong.Context, console *Console) error {
	command.BindTo(ctx, (*context.Context)(nil))
	if !slices.Contains(readOnly, command.Selected().FullPath()) {
		return command.Run(console)
	}
	ended := make(chan error, 1)
	go func() { ended <- command.Run(console) }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// asksForJSON finds --json on a line that could not be parsed.
func asksForJSON(args []string) (asks bool) {
	for _, arg := range args {
		name, value, _ := strings.Cut(arg, "=")
		if arg == "--" {
			break
		}
		if name == "--json" {
			asks = !slices.Contains([]string{"false", "0", "no"}, strings.ToLower(value))
		}
	}
	return asks
}

// namesIn returns the parts of the arguments that may each name a file or a folder.
func namesIn(args []string) (names []string) {
	for _, arg := range args {
		names = append(names, strings.FieldsFunc(arg, func(r rune) bool { return r == '/' || r == '=' })...)
	}
	return names
}
