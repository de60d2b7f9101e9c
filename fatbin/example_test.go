package fatbin_test

import (
	"bytes"
	"fmt"
	"log"
	"os"

	"github.com/cuthin/cuthin/fatbin"
)

// Which entry of a fatbin does each GPU load?
func Example() {
	data, err := os.ReadFile("../testdata/bin/scale.fatbin")
	if err != nil {
		log.Fatal(err)
	}
	fat, err := fatbin.Read(bytes.NewReader(data), 0, int64(len(data)))
	if err != nil {
		log.Fatal(err)
	}
	list, err := fatbin.Parser{}.Parse("GTX 1060, RTX 4090, 12.0")
	if err != nil {
		log.Fatal(err)
	}
	for _, gpu := range list.GPUs() {
		for _, i := range fatbin.Loads(fat.Entries, gpu) {
			fmt.Println(gpu, "loads", fat.Entries[i])
		}
	}
	// Output:
	// sm_61 loads sm_61
	// sm_89 loads sm_86
	// sm_120 loads compute_90
}
