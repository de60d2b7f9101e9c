package templates

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/cuthin/cuthin/fatbin"
)

// These match only data, so no code can hide in a table of variants.
const (
	textPattern  = `("(?:[^"\\\r\n]|\\[^\r\n])*")`
	spansPattern = `\[((?:\(\d{1,3}, \d{1,3}\)(?:, )?)*)\]`
	rowPattern   = `    _Variant\(\n` +
		`        name=` + textPattern + `,\n` +
		`        path=` + textPattern + `,\n` +
		`        summary=` + textPattern + `,\n` +
		`        suits=` + spansPattern + `,\n` +
		`        serves=` + spansPattern + `,\n` +
		`    \),\n`
)

var (
	variantRow   = regexp.MustCompile(rowPattern)
	variantTable = regexp.MustCompile(`\n_VARIANTS = \[\n(?:` + rowPattern + `)+\]\n`)
	gpuSpanText  = regexp.MustCompile(`\((\d+), (\d+)\)`)
)

// CutVariants returns a generated Python module with an empty table of variants, and the variants that it had.
// A variant serves the GPUs for which the module may choose it.
func CutVariants(text []byte) (rest []byte, variants []LoaderVariant) {
	at := variantTable.FindIndex(text)
	if at == nil {
		return text, nil
	}
	for _, row := range variantRow.FindAllSubmatch(text[at[0]:at[1]], -1) {
		name, path, suits, serves := row[1], row[2], row[4], row[5]
		v := LoaderVariant{Path: unquote(path), Serves: readSpans(slices.Concat(suits, serves))}
		v.Arch.UnmarshalText([]byte(unquote(name))) // "fat" leaves it zero
		variants = append(variants, v)
	}
	return slices.Concat(text[:at[0]], []byte("\n_VARIANTS = []\n"), text[at[1]:]), variants
}

// readSpans is the reverse of [gpuSpans].
func readSpans(text []byte) func(fatbin.Arch) bool {
	var holds [lastGPUNumber + 1]bool
	for _, span := range gpuSpanText.FindAllSubmatch(text, -1) {
		first, _ := strconv.Atoi(string(span[1]))
		last, _ := strconv.Atoi(string(span[2]))
		for n := first; n <= min(last, lastGPUNumber); n++ {
			holds[n] = true
		}
	}
	return func(gpu fatbin.Arch) bool { return gpu.Number <= lastGPUNumber && holds[gpu.Number] }
}

// constant returns the string that a module's top level gives a name, or "".
func constant(text []byte, name string) string {
	m := regexp.MustCompile(`(?m)^` + name + ` = ` + textPattern + `$`).FindSubmatch(text)
	if m == nil {
		return ""
	}
	return unquote(m[1])
}

func unquote(quoted []byte) string {
	text, _ := strconv.Unquote(string(quoted))
	return text
}
