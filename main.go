// Command cuthin builds CUDA shared libraries and cuts binaries down to the
// GPUs that will run them.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/cuthin/cuthin/internal/app"
)

const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

type cli struct {
	JSON bool `help:"Print the result as JSON."`

	Thin   app.Thin   `cmd:"" help:"Cut a binary, or a folder of them, down to some GPUs."`
	Verify app.Verify `cmd:"" help:"Prove that a thinned file runs the same code as its original."`

	Reports reportCommands `embed:""`
	Builds  buildCommands  `embed:""`
	Wheels  wheelCommands  `embed:""`
	Symbols symbolCommands `embed:""`
	Shell   shellCommands  `embed:""`
}

func main() { os.Exit(run(pruneArgs(os.Args[0], os.Args[1:]))) }

func run(args []string) int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	// The first signal asks for a clean stop; a second one is not caught.
	context.AfterFunc(ctx, stop)

	var flags cli
	parser := kong.Must(&flags, kong.Name("cuthin"),
		kong.Description("Build CUDA libraries once, and cut any binary down to the GPUs that will run it."),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true}),
		kong.BindTo(ctx, (*context.Context)(nil)))
	command, err := parser.Parse(args)
	if err != nil {
		fmt.Fprintf(os.Stderr, "cuthin: %v; see cuthin --help\n", err)
		return exitUsage
	}

	err = command.Run(&app.Console{Out: os.Stdout, Err: os.Stderr, JSON: flags.JSON})
	switch {
	case err == nil:
		return exitDone
	case ctx.Err() != nil:
		fmt.Fprintln(os.Stderr, "cuthin: interrupted; no file was left half-written")
	case !errors.Is(err, app.ErrFound):
		fmt.Fprintf(os.Stderr, "cuthin: %v\n", err)
	}
	if _, usage := errors.AsType[app.UsageError](err); usage {
		return exitUsage
	}
	return exitFailed
}
