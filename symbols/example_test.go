package symbols_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/cuthin/cuthin/symbols"
)

func ExampleDiff() {
	const def = "LIBRARY api\nEXPORTS\n add @4\n counter\n multiply\n"
	promised, err := symbols.Read(strings.NewReader(def), int64(len(def)))
	if err != nil {
		log.Fatal(err)
	}
	built, err := symbols.ReadFile("testdata/api.dll")
	if err != nil {
		log.Fatal(err)
	}
	for _, d := range symbols.Diff(promised, built) {
		if d.Breaks {
			fmt.Println(d)
		}
	}
	// Output:
	// ordinal: add: 4 against 3
	// kind: counter: code against data
	// missing: multiply
}

func ExampleTable_Def() {
	table := symbols.Table{Library: "blur.dll", Exports: []symbols.Export{
		{Name: "blur_run", Kind: symbols.Code},
		{Name: "blur_version", Kind: symbols.Data},
	}}
	text, err := table.Def()
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(text))
	// Output:
	// LIBRARY blur.dll
	// EXPORTS
	//     blur_run
	//     blur_version DATA
}
