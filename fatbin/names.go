package fatbin

import (
	"fmt"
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
	"rubin":     {107},

	"adalovelace":    {89},
	"blackwellultra": {103},

	// PyTorch's names for the parts that a generation's plain name leaves out.
	"kepler+tesla":    {37},
	"kepler+tegra":    {32},
	"maxwell+tegra":   {53},
	"pascal+tegra":    {62},
	"volta+tegra":     {72},
	"ampere+tegra":    {87},
	"blackwell+tegra": {110},
}

// A naming is a pattern of names, with the architecture that they stand for or
// the reason why they stand for none.
type naming struct {
	number  int
	pattern string
	refusal string
}

// laptop ends the name of a laptop part whose chip is not its desktop namesake's.
const laptop = `(m|mobile|laptop|notebook)`

// products matches a model, in lower case and without spaces or hyphens. The first match counts.
var products = []naming{
	{number: 30, pattern: `k10|k[12]|k340|k520|k420|k600|k2000d?|k4[02]00|k5000|gtx6[5-9]0(ti)?(boost)?|gtx7[67]0(ti)?|gtx(7[678]0|765|8[78]0)` + laptop},
	{number: 35, pattern: `k20(xm?|[cms])?|k40([cdmst]|st)?|k5200|k6000|gt7[12]0|gtx780(ti)?|gtxtitan|(gtx)?titan(black|z)`},
	{number: 37, pattern: `k80`},
	{number: 50, pattern: `m10|k620|k[12]200|m[56]20|m1200|(m[56]00|m[12]000|gtx(850|9[56]0))` + laptop + `|gtx745|gtx750(ti)?|mx1[13]0|(8[34]|9[34])0m|9[234]0mx`},
	{number: 52, pattern: `m4|m6|m40|m60|m[2456]000|m[345]000m|m2200|m5500|gtx9[5-8]0(ti)?|gtx9(65|70|80)m|gtxtitanx|titanxmaxwell`},
	{number: 53, pattern: `tx1|jetsonnano`},
	{number: 60, pattern: `g?p100`},
	{number: 61, pattern: `p4|p6|p40|p[456]00|p[56]20|p[1-6]000|p[2-5]200|gt10[13]0|gtx10[5-8]0(ti)?|mx(150|[23][35]0)|(gtx)?titanx(p|pascal)`},
	{number: 62, pattern: `tx2(i|nx)?`},
	{number: 70, pattern: `g?v100(s|dx?|x)?|titanv`},
	{number: 72, pattern: `(agx)?xavier(nx|agx)?`},
	{number: 75, pattern: `t4g?|t10|t[456]00|t400e|t550|t1[02]00|t2000|mx[45]50|gtx16[356]0(ti)?|rtx20[678]0(ti)?|titanrtx|quadrortx[34568]000|rtx[3456]000turing|rtx8000|cmp[345]0hx`},
	{number: 75, pattern: `dgxdisplay|matrox(dseries)?d24[58]0`},
	{number: 80, pattern: `a100(dx?|x)?|ax?800|a30x?|cmp170hx|(a100)?pg50[69]2\d\d`},
	{number: 86, pattern: `a2|a10[gm]?|a16|a40|(rtx)?a([45]00|[1-6]000|[45]500|4000h)|mx570a?|rtx2050|rtx30[5-9]0(ti)?|cmp[79]0hx`},
	{number: 87, pattern: `(agx|igx)?orin(nx|nano|agx)?`},
	{number: 89, pattern: `l2|l4|l20|l40[gs]?|rtx3050a|rtx40[5-9]0(ti)?(super)?d?|rtx(500|[1-6]000|2000e|[34]500|5880)(sff|laptop(gpu)?|mobile|embedded)?ada(lovelace)?`},
	{number: 90, pattern: `h20(3e|b)?|h100(l|xm)?|h200|h800l?|gh200(gracehopper)?`},
	{number: 100, pattern: `b100|g?b200(graceblackwell)?|drivep2021`},
	{number: 103, pattern: `g?b300(graceblackwell(ultra)?)?|gb300252`},
	{pattern: `(vera)?rubin(ultra|cpx)`, refusal: "is newer than cuthin's table"},
	{number: 107, pattern: `(vera)?rubin|v?r200|vrnvl72`},
	{number: 110, pattern: `(agx|igx)?thor|jetson(agx)?(thor)?t[45]000`},
	{number: 120, pattern: `rtx50[5-9]0(ti)?d?|rtx6000d|rtxpro(500|[1-6]000|[45]500|6000d)((sff|maxq)?blackwell)?|rtx(500|[1-6]000|4500)(pro|(pro)?blackwell)`},
	{number: 121, pattern: `gb10(graceblackwell)?|spark|rtxspark(n1x)?(\d{4}core(blackwellrtx)?)?`},
}

// sharedNames matches, as products does, what NVIDIA has used for several architectures.
var sharedNames = []naming{
	{pattern: `rtx[3456]000`, refusal: "may be a Quadro RTX (sm_75), an RTX Ada (sm_89) or an RTX PRO (sm_120)"},
	{pattern: `rtx(500|[12]000|4500)`, refusal: "may be an RTX A (sm_86), an RTX Ada (sm_89) or an RTX PRO (sm_120)"},
	{pattern: `titanx`, refusal: "may be the GTX TITAN X (sm_52) or the TITAN X Pascal (sm_61)"},
	{pattern: `gt(6[34]0|7[34]0)m?|gtx860m`, refusal: "was sold with chips of several architectures"},
}

// The words that nvidia-smi and shops put around a model. None of them is an
// architecture or a generation, so none can swallow the next item of a list.
const (
	makers = `nvidia|geforce|tesla|quadro|jetson|tegra|grid|[dh]gx|\d{1,2}x|` +
		`asus|evga|gainward|galax|gigabyte|inno3d|leadtek|msi|palit|pny|zotac`
	ranges = `aero|amp|aorus|dual|eagle|ftw3|gaming|master|prime|proart|rog|strix|suprim|trinity|trio|tuf|twinedge|ventus|windforce|xc3?|xlr8`
	forms  = `sxm[2-7]?|pcie(?:4\.0|gen[3-6]|(?:gen)?[3-6](?:\.0)?x(?:8|16))?|nvl(?:2|4|8|16|36|72)?|cnx|dgxs|fhhl|sff|lp|lowprofile|ac|pc|lc|ls|active|passive|nvgpu|` +
		`hbm[2-4]?e?|g?ddr[3-7]x?|(?:3|6|8|12|16|24|32|40|48|80|94|96|141|480)gb|` +
		`laptop|mobile|notebook|desktop|embedded|industrial|(?:with)?maxq(?:design)?|server|workstation|founders|fe|edition|generation|` +
		`super|oc|oem|lhr|v2|ultra|mega|vws|[23]x|tensorcore|gpu|superchip|module|dev(?:eloper)?kit|(?:graphics|video)card`
)

// A nameTable finds which of several namings a name matches. Most runs name no
// product, so it is compiled on first use.
type nameTable func(name string) (naming, bool)

func newNameTable(before string, namings []naming, after string) nameTable {
	compiled := sync.OnceValue(func() *regexp.Regexp {
		groups := make([]string, len(namings))
		for i, n := range namings {
			groups[i] = "(" + strings.ReplaceAll(n.pattern, "(", "(?:") + ")"
		}
		return regexp.MustCompile("^" + before + "(?:" + strings.Join(groups, "|") + ")" + after + "$")
	})
	return func(name string) (naming, bool) {
		m := compiled().FindStringSubmatch(name)
		if m == nil {
			return naming{}, false
		}
		return namings[slices.IndexFunc(m[1:], func(group string) bool { return group != "" })], true
	}
}

const (
	beforeModel = `(?:` + makers + `|` + ranges + `)*`
	afterModel  = `(?:` + forms + `|` + ranges + `)*`
)

var (
	findProduct    = newNameTable(beforeModel, products, afterModel)
	findSharedName = newNameTable(beforeModel, sharedNames, afterModel)

	// memory matches a size, a MIG slice or a vGPU profile. It has to go while
	// the words are still apart: run together, M620 2GB is also M6 202GB.
	memory      = regexp.MustCompile(`\bmig[ -](\dc\.)?\dg\.\d+gb\b|\b\d{1,3} ?(gi?b|g)\b|\b\d{3,6} ?mi?b\b|(-\d)?-\d{1,3}[abcq]$`)
	punctuation = strings.NewReplacer(" ", "", "-", "", "(tm)", "", "(r)", "", "(", "", ")", "", "™", "", "®", "", "‑", "", "–", "")
)

// lookUpName returns the architectures that a generation, a product or a cloud
// machine stands for, or nil if the words are no name.
func lookUpName(words []string) ([]Arch, error) {
	if spelling.MatchString(words[0]) {
		return nil, nil
	}
	text := strings.ReplaceAll(strings.Join(words, " "), "_", "-")
	if numbers, ok := generations[punctuation.Replace(text)]; ok {
		return plain(numbers...), nil
	}
	model := punctuation.Replace(memory.ReplaceAllString(text, ""))
	found, ok := findMachine(text)
	if !ok {
		found, ok = findProduct(model)
	}
	if !ok {
		found, ok = findSharedName(model)
	}
	switch {
	case !ok:
		return nil, nil
	case found.refusal != "":
		return nil, fmt.Errorf("%q %s; give the GPU's full name or its compute capability, as in sm_86", text, found.refusal)
	}
	return plain(found.number), nil
}
