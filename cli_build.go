package main

import "github.com/cuthin/cuthin/internal/app"

type buildCommands struct {
	Build   app.Build   `cmd:"" help:"Build the libraries of a manifest."`
	Release app.Release `cmd:"" help:"Build once, then write a thin variant for each GPU."`
	Init    app.Init    `cmd:"" help:"Start a project."`
	Doctor  app.Doctor  `cmd:"" help:"Show the toolchain, the driver and the GPUs."`
}
