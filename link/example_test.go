package link_test

import (
	"context"
	"fmt"
	"log"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/link"
)

// This shows a plan. To build, leave DryRun out and call the plan's Run.
func Example() {
	tools, err := link.FindToolchain(context.Background(), link.ToolchainOptions{Target: "linux", DryRun: true})
	if err != nil {
		log.Fatal(err)
	}
	arch, err := fatbin.Parser{}.Parse("8.0 9.0+PTX")
	if err != nil {
		log.Fatal(err)
	}
	plan, err := link.NewPlan(link.Project{
		Arch:      arch,
		Libraries: []link.Library{{Name: "blur", Sources: []string{"blur.cu", "filter.cu"}, Exports: []string{"blur_*"}}},
	}, tools)
	if err != nil {
		log.Fatal(err)
	}
	for _, command := range plan.Commands() {
		if len(command.Args) > 0 {
			fmt.Println(command.Label)
		}
	}
	fmt.Println(plan.Outputs()[0].Path)
	// Output:
	// compile blur.cu
	// compile filter.cu
	// device-link blur
	// mark blur
	// link libblur.so
	// dist/fat/libblur.so
}
