package main

import "github.com/cuthin/cuthin/internal/app"

type buildCommands struct {
	Build app.Build `cmd:"" help:"Build the libraries of a manifest."`
}
