package templates_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/templates"
)

func ExampleLoaderPython() {
	cubin := fatbin.Entry{Kind: fatbin.Cubin, Arch: fatbin.Arch{Number: 120}}
	module, err := templates.LoaderPython(templates.Loader{
		Name:     "blur",
		Variants: []templates.LoaderVariant{{Path: "sm_120/libblur.so", Arch: cubin.Arch, Serves: cubin.RunsOn}},
	})
	if err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(string(module)) {
		if strings.Contains(line, "path=") || strings.Contains(line, "summary=") {
			fmt.Println(strings.TrimSpace(line))
		}
	}
	// Output:
	// path="sm_120/libblur.so",
	// summary="sm_120, sm_121",
}
