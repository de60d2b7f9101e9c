package main

type wheelCommands struct{}
