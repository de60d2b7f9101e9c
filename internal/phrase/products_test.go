package phrase_test

import (
	"fmt"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/phrase"
)

func TestProductsAreReadAsTheirArchitecture(t *testing.T) {
	for number := range 130 {
		arch := fmt.Sprintf("sm_%d", number)
		products := phrase.Products(arch + "a")
		if products == "" && number != 90 {
			continue
		}
		if list, err := (fatbin.Parser{}).Parse(products); err != nil || list.String() != arch {
			t.Errorf("%q is read as %v (%v), not as %s", products, list, err, arch)
		}
	}
}
