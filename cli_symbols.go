package main

import "github.com/cuthin/cuthin/internal/app"

type symbolCommands struct {
	Symbols app.Symbols `cmd:"" help:"List, compare and audit exports, and write .def files and import libraries."`
}
