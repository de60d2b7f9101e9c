package steps

import (
	"regexp"
	"strings"
)

var (
	// A word ends at white space that no backslash escapes.
	depfileWord = regexp.MustCompile(`(?:\\ |\S)+`)
	// gcc and clang escape all three; nvcc, only the space. Any other backslash
	// is part of a Windows path.
	depfileEscapes = strings.NewReplacer(`\ `, " ", `\#`, "#", "$$", "$")
	depfileJoins   = strings.NewReplacer("\\\r\n", " ", "\\\n", " ")
)

// ParseDepfile returns the prerequisites of the first rule of a make depfile.
func ParseDepfile(text string) []string {
	rule, _, _ := strings.Cut(depfileJoins.Replace(fromCodePage(text)), "\n")
	_, rule, _ = strings.Cut(rule, ": ")
	words := depfileWord.FindAllString(rule, -1)
	for i, w := range words {
		words[i] = depfileEscapes.Replace(w)
	}
	return words
}
