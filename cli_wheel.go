package main

import "github.com/cuthin/cuthin/internal/app"

type wheelCommands struct {
	Wheel app.Wheel `cmd:"" help:"Make one small Python wheel per GPU from a fat one."`
}
