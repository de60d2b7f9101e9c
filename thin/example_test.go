package thin_test

import (
	"bytes"
	"context"
	"fmt"
	"log"
	"os"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/thin"
)

func Example() {
	library, err := os.ReadFile("../testdata/bin/libsample.so")
	if err != nil {
		log.Fatal(err)
	}
	input, err := thin.Open(bytes.NewReader(library), int64(len(library)))
	if err != nil {
		log.Fatal(err)
	}
	for _, gpu := range []string{"RTX 4090", "V100"} {
		targets, err := fatbin.Parser{}.Parse(gpu)
		if err != nil {
			log.Fatal(err)
		}
		plan, err := input.Plan(context.Background(), thin.Options{Targets: targets})
		if err != nil {
			fmt.Println(err)
			continue
		}
		var out bytes.Buffer
		if _, err := plan.WriteTo(&out); err != nil {
			log.Fatal(err)
		}
		err = plan.Verify(bytes.NewReader(out.Bytes()), int64(out.Len()))
		fmt.Println("verified:", err == nil, "under a third of the size:", out.Len() < len(library)/3)
	}
	// Output:
	// verified: true under a third of the size: true
	// nothing here runs on sm_70 (has sm_75, sm_80, sm_86, sm_90, sm_120, compute_120); rebuild with sm_70, or ask for another GPU
}
