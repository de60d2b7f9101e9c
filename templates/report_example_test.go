package templates_test

import (
	"fmt"
	"log"
	"regexp"

	"github.com/cuthin/cuthin/templates"
)

func ExampleReportPage() {
	// Normally the output of: cuthin inspect --json libblur.so
	page, err := templates.ReportPage([]byte(`{"paths": ["libblur.so"]}`))
	if err != nil {
		log.Fatal(err)
	}
	fmt.Printf("%s\n", regexp.MustCompile(`<title>.*`).Find(page))
	// Output: <title>Device code in libblur.so</title>
}
