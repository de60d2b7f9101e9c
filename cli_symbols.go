package main

type symbolCommands struct{}
