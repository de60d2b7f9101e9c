package steps

import (
	"slices"
	"strings"
	"testing"
)

// Any text parses, and its words come back from a rule that spells them as gcc does.
func FuzzParseDepfile(f *testing.F) {
	f.Add("a.o: a.cu my\\ dir/b.h \\\n c\\#$$.h\n\nb.h:\n")
	f.Add("C:\\out\\a.obj : C:\\src\\a.cu \\\r\n  C:\\Program\\ Files\\b.h\r\n")
	escape := strings.NewReplacer(" ", `\ `, "#", `\#`, "$", "$$")
	f.Fuzz(func(t *testing.T, text string) {
		words := ParseDepfile(text)
		rule := "out.o:"
		for _, word := range words {
			if word == "" || strings.ContainsAny(word, "\t\r\n") {
				t.Fatalf("%q has the prerequisite %q", text, word)
			}
			rule += " \\\n " + escape.Replace(word) + "\t"
		}
		if again := ParseDepfile(rule + "\nother: x\n"); !slices.Equal(again, words) {
			t.Errorf("%q gave %q, want %q", rule, again, words)
		}
	})
}
