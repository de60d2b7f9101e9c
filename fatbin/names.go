package fatbin

import (
	"regexp"
	"slices"
	"strings"
	"sync"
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
	model  string
}{
	{30, `k10|gtx6[5-9]0(ti)?|gtx7[67]0`},
	{35, `k20x?|k40[cm]?|gtx780(ti)?`},
	{37, `k80`},
	{50, `m10|gtx750(ti)?`},
	{52, `m4|m6|m40|m60|m[2456]000|gtx9[5-8]0(ti)?`},
	{53, `tx1|jetsonnano`},
	{60, `g?p100`},
	{61, `p4|p6|p40|p[46]00|p[12456]000|gt1030|gtx10[5-8]0(ti)?|titanxp`},
	{62, `tx2`},
	{70, `g?v100s?|titanv`},
	{72, `(agx)?xavier(nx)?`},
	{75, `t4g?|t[46]00|t1000|gtx16[356]0(ti|super)?|rtx20[678]0(ti|super)?|titanrtx|quadrortx[4568]000|rtx8000`},
	{80, `a100|a800|a30`},
	{86, `a2|a10g?|a16|a40|(rtx)?a([12456]000|[45]500)|rtx30[5-9]0(ti)?`},
	{87, `(agx)?orin(nx|nano)?`},
	{89, `l4|l20|l40s?|rtx40[5-9]0(ti)?(super)?d?|rtx([2456]000|4500|5880)ada(generation)?`},
	{90, `h20|h100|h200|h800|gh200`},
	{100, `b100|g?b200`},
	{103, `g?b300`},
	{110, `(agx)?thor`},
	{120, `rtx50[5-9]0(ti)?d?|rtxpro([2456]000|4500)(blackwell)?`},
	{121, `gb10|(dgx)?spark`},
}

// productName has one group for each product. It allows the brand before a
// model, and the form factor and memory size after it, as nvidia-smi prints them.
// Most runs name no product, so it is compiled on first use.
var productName = sync.OnceValue(func() *regexp.Regexp {
	models := make([]string, len(products))
	for i, p := range products {
		models[i] = "(" + strings.ReplaceAll(p.model, "(", "(?:") + ")"
	}
	return regexp.MustCompile(`^(?:nvidia)?(?:geforce|tesla|quadro|jetson)?(?:` + strings.Join(models, "|") +
		`)(?:sxm\d?|pcie|nvl|hbm\de?|laptop(?:gpu)?|(?:3|6|8|12|16|24|32|40|48|80|94|96|141|480)gb)*$`)
})

// lookUpName returns the architectures that a generation or a product stands for.
func lookUpName(words []string) []Arch {
	name := strings.NewReplacer("-", "", "_", "").Replace(strings.Join(words, ""))
	if numbers, ok := generations[name]; ok {
		return plain(numbers...)
	}
	if spelling.MatchString(words[0]) {
		return nil
	}
	if m := productName().FindStringSubmatch(name); m != nil {
		return plain(products[slices.IndexFunc(m[1:], func(model string) bool { return model != "" })].number)
	}
	return nil
}
