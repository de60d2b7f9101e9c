package fatbin

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Suffix narrows the set of GPUs that code runs on. The zero value is none.
type Suffix byte

const (
	// Specific code, such as sm_90a, runs on that one architecture.
	Specific Suffix = 'a'
	// Family code, such as sm_100f, runs on its own major, from its minor up, Tegra parts aside.
	Family Suffix = 'f'
)

// An Arch is a GPU architecture, or the architecture that code was built for.
type Arch struct {
	Number int // ten times the compute capability: 86 for 8.6
	Suffix Suffix
}

// known lists every compute capability that CUDA 9 to 13 can build for.
var known = []int{30, 32, 35, 37, 50, 52, 53, 60, 61, 62, 70, 72, 75, 80, 86, 87, 88, 89, 90, 100, 101, 103, 107, 110, 120, 121}

// integrated lists the Tegra parts. nvlink takes no other cubin for one of them,
// and takes their cubins for no other GPU.
var integrated = []int{32, 53, 62, 72, 87, 88, 101, 110}

// Known returns the GPU architectures in this package's table, oldest first.
func Known() []Arch { return plain(known...) }

func plain(numbers ...int) []Arch {
	archs := make([]Arch, len(numbers))
	for i, n := range numbers {
		archs[i].Number = n
	}
	return archs
}

// Major returns 8 for sm_86.
func (a Arch) Major() int { return a.Number / 10 }

// Minor returns 6 for sm_86.
func (a Arch) Minor() int { return a.Number % 10 }

// GPU returns the GPU that a names: sm_90 for sm_90a.
func (a Arch) GPU() Arch { return Arch{Number: a.Number} }

// Compare orders architectures by number, then by suffix.
func (a Arch) Compare(b Arch) int {
	return cmp.Or(cmp.Compare(a.Number, b.Number), cmp.Compare(a.Suffix, b.Suffix))
}

// String returns the spelling sm_90a.
func (a Arch) String() string { return "sm_" + a.Short() }

// Short returns the spelling 90a, which follows sm_, compute_ and lto_.
func (a Arch) Short() string {
	s := strconv.Itoa(a.Number)
	if a.Suffix != 0 {
		s += string(rune(a.Suffix))
	}
	return s
}

// MarshalText returns the same spelling as String.
func (a Arch) MarshalText() ([]byte, error) { return []byte(a.String()), nil }

// UnmarshalText reads one architecture, spelled sm_90a, sm90a, 90a or 9.0a.
func (a *Arch) UnmarshalText(text []byte) error {
	arch, ok := parseNumber(strings.TrimPrefix(strings.TrimPrefix(strings.ToLower(string(text)), "sm"), "_"))
	if !ok {
		return fmt.Errorf("%q is not an architecture such as sm_86", text)
	}
	*a = arch
	return nil
}

// IsTegra reports whether a is one of NVIDIA's embedded parts, such as a Jetson. Those take only their own cubins.
func (a Arch) IsTegra() bool { return slices.Contains(integrated, a.Number) }

var numberPattern = regexp.MustCompile(`^([1-9]\d{0,2})(?:\.(\d))?([af]?)$`)

// parseNumber reads 86, 8.6 and 90a. A bare number under 13 is a major, which
// is what YAML and TOML make of 8.0.
func parseNumber(s string) (Arch, bool) {
	m := numberPattern.FindStringSubmatch(s)
	if m == nil {
		return Arch{}, false
	}
	n, _ := strconv.Atoi(m[1])
	switch {
	case m[2] != "":
		n = n*10 + int(m[2][0]-'0')
	case n <= known[len(known)-1]/10:
		n *= 10
	}
	arch := Arch{Number: n}
	if m[3] != "" {
		arch.Suffix = Suffix(m[3][0])
	}
	return arch, n < 1000
}
