package fatbin

import (
	"regexp"
	"strings"
)

// generations maps a generation to its desktop and data-centre parts.
var generations = map[string][]int{
	"kepler":    {35, 37},
	"maxwell":   {50, 52},
	"pascal":    {60, 61},
	"volta":     {70},
	"turing":    {75},
	"ampere":    {80, 86},
	"ada":       {89},
	"lovelace":  {89},
	"hopper":    {90},
	"blackwell": {100, 103, 120, 121},

	"adalovelace":    {89},
	"blackwellultra": {103},
}

// products matches a product's name, in lower case and without spaces or
// hyphens. Names that NVIDIA gave to two architectures are left out.
var products = []struct {
	number int
	name   *regexp.Regexp
}{
	{30, product(`k10|gtx6[5-9]0(ti)?|gtx7[67]0`)},
	{35, product(`k20x?|k40[cm]?|gtx780(ti)?`)},
	{37, product(`k80`)},
	{50, product(`m10|gtx750(ti)?`)},
	{52, product(`m4|m6|m40|m60|m[2456]000|gtx9[5-8]0(ti)?`)},
	{53, product(`tx1|jetsonnano`)},
	{60, product(`g?p100`)},
	{61, product(`p4|p6|p40|p[46]00|p[12456]000|gt1030|gtx10[5-8]0(ti)?|titanxp`)},
	{62, product(`tx2`)},
	{70, product(`g?v100s?|titanv`)},
	{72, product(`(agx)?xavier(nx)?`)},
	{75, product(`t4g?|t[46]00|t1000|gtx16[356]0(ti|super)?|rtx20[678]0(ti|super)?|titanrtx|quadrortx[4568]000|rtx8000`)},
	{80, product(`a100|a800|a30`)},
	{86, product(`a2|a10g?|a16|a40|(rtx)?a([12456]000|[45]500)|rtx30[5-9]0(ti)?`)},
	{87, product(`(agx)?orin(nx|nano)?`)},
	{89, product(`l4|l20|l40s?|rtx40[5-9]0(ti)?(super)?d?|rtx([2456]000|4500|5880)ada(generation)?`)},
	{90, product(`h20|h100|h200|h800|gh200`)},
	{100, product(`b100|g?b200`)},
	{103, product(`g?b300`)},
	{110, product(`(agx)?thor`)},
	{120, product(`rtx50[5-9]0(ti)?d?|rtxpro([2456]000|4500)(blackwell)?`)},
	{121, product(`gb10|(dgx)?spark`)},
}

// product allows the brand before a model, and the form factor and memory
// size after it, as nvidia-smi prints them.
func product(model string) *regexp.Regexp {
	return regexp.MustCompile(`^(nvidia)?(geforce|tesla|quadro|jetson)?(` + model +
		`)(sxm\d?|pcie|nvl|hbm\de?|laptop(gpu)?|(3|6|8|12|16|24|32|40|48|80|94|96|141|480)gb)*$`)
}

// lookUpName returns the architectures that a generation or a product stands for.
func lookUpName(words []string) []Arch {
	name := strings.NewReplacer("-", "", "_", "").Replace(strings.Join(words, ""))
	if numbers, ok := generations[name]; ok {
		return plain(numbers...)
	}
	for _, p := range products {
		if p.name.MatchString(name) {
			return plain(p.number)
		}
	}
	return nil
}
