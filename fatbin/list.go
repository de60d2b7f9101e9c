package fatbin

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// A Target is one architecture of a list, with the forms of code asked for.
// A build makes those forms. Thinning serves the GPU whichever are set, and
// keeps that architecture's PTX too if PTX is.
type Target struct {
	Arch  Arch
	Cubin bool // sm_86, 86-real
	PTX   bool // compute_86, 86-virtual, 8.6+PTX
}

// String returns sm_86, compute_86 or sm_86+PTX.
func (t Target) String() string {
	switch {
	case t.PTX && t.Cubin:
		return t.Arch.String() + "+PTX"
	case t.PTX:
		return "compute_" + t.Arch.Short()
	}
	return t.Arch.String()
}

// A List is a set of targets, oldest first.
type List []Target

// String returns the list in a form that [Parser.Parse] reads back.
func (l List) String() string {
	names := make([]string, len(l))
	for i, t := range l {
		names[i] = t.String()
	}
	return strings.Join(names, ", ")
}

// GPUs returns the GPUs that the list names, each once, oldest first.
func (l List) GPUs() []Arch {
	gpus := make([]Arch, len(l))
	for i, t := range l {
		gpus[i] = t.Arch.GPU()
	}
	slices.SortFunc(gpus, Arch.Compare)
	return slices.Compact(gpus)
}

// For returns the targets that name gpu, such as sm_90 and sm_90a for an H100.
func (l List) For(gpu Arch) List {
	return slices.DeleteFunc(slices.Clone(l), func(t Target) bool { return t.Arch.GPU() != gpu.GPU() })
}

// A Parser reads architecture lists. The zero value is ready to use.
type Parser struct {
	// Native returns this machine's GPUs. If nil, "native" is an error.
	Native func() ([]Arch, error)
	// All is what "all" stands for, and "all-major" chooses from. If nil, it is [Known].
	All []Arch
	// Notice, if set, is told of an architecture newer than this package.
	Notice func(string)
}

// maxNameWords bounds a product's name, with all that a shop puts around it.
const maxNameWords = 16

// Parse reads a list in any letter case, separated by commas, semicolons or
// spaces. It takes the spellings of nvcc (sm_86, compute_86, whole -gencode
// options), CMake (86-real, 86-virtual), PyTorch (8.6+PTX), generations
// (Ampere), products (GTX 1060), machines of AWS, Azure and Google Cloud
// (p5.48xlarge), and native or auto, all and all-major.
func (p Parser) Parse(text string) (List, error) {
	var list List
	for item := range strings.FieldsFuncSeq(strings.ToLower(text), isSeparator) {
		for words := strings.Fields(item); len(words) > 0; {
			targets, used, err := p.next(words)
			if err != nil {
				return nil, err
			}
			list, words = append(list, targets...), words[used:]
		}
	}
	if len(list) == 0 {
		return nil, errors.New("the architecture list is empty; give one such as sm_86, 8.6 or RTX 3090")
	}
	list = list.merged()
	for _, t := range list {
		if err := p.check(t.Arch); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func isSeparator(r rune) bool {
	return strings.ContainsRune(",;[]\"'\\\n\ufeff“”‘’", r) || unicode.IsControl(r) && !unicode.IsSpace(r)
}

// next reads the longest item that words start with.
func (p Parser) next(words []string) (targets List, used int, err error) {
	for n := min(len(words), maxNameWords); n > 0; n-- {
		name := slices.Clone(words[:n])
		var ptx bool
		name[n-1], ptx = strings.CutSuffix(name[n-1], "+ptx")
		archs, err := lookUpName(name)
		if err != nil {
			return nil, 0, err
		}
		if archs != nil {
			return cubins(archs, ptx), n, nil
		}
	}
	targets, err = p.word(words[0])
	return targets, 1, err
}

var (
	// nvccOption matches the part of a word that is an option of nvcc's.
	nvccOption = regexp.MustCompile(`^--?(gencode|generate-code|arch|gpu-architecture|code|gpu-code)(=|$)`)
	spelling   = regexp.MustCompile(`^(sm|compute|lto|)[_-]?([\d.]+[af]?)(\+ptx|-real|-virtual|)$`)
	// builtFrom matches PyTorch's 8.6(8.0), a cubin that is built from an older architecture's PTX.
	builtFrom = regexp.MustCompile(`^(\d+\.\d[af]?)\((\d+\.\d)\)(\+ptx|)$`)
)

func (p Parser) word(word string) (List, error) {
	bare := nvccOption.ReplaceAllString(word, "")
	if virtual, ok := strings.CutPrefix(bare, "arch="); ok && spelling.MatchString(virtual) {
		return nil, nil // a -gencode option builds what its code= half says
	}
	bare = strings.TrimPrefix(bare, "code=")

	switch bare {
	case "":
		return nil, nil
	case "common":
		return nil, errors.New(`"Common" is another list in each version of PyTorch and of CUDA; name the GPUs, as in "8.0;9.0", or give all`)
	case "native", "auto":
		if p.Native == nil {
			return nil, fmt.Errorf("%q cannot be used here; name the GPU, as in sm_86", bare)
		}
		gpus, err := p.Native()
		if err == nil && len(gpus) == 0 {
			err = errors.New("no GPU was found")
		}
		if err != nil {
			return nil, fmt.Errorf("%q: %w; name the GPU instead, as in sm_86", bare, err)
		}
		return cubins(gpus, false), nil
	case "all", "all-major":
		all := p.All
		if all == nil {
			all = Known()
		}
		all = slices.SortedFunc(slices.Values(all), Arch.Compare)
		if bare == "all-major" {
			all = slices.CompactFunc(all, func(a, b Arch) bool { return a.Major() == b.Major() })
		}
		return cubins(all, false), nil
	}

	m := builtFrom.FindStringSubmatch(bare)
	if m != nil && m[3] == "" {
		return p.word(m[1])
	}
	if m != nil {
		// PyTorch then embeds the PTX of both.
		return p.Parse(m[1] + "+ptx,compute_" + m[2])
	}
	m = spelling.FindStringSubmatch(bare)
	if m != nil {
		if arch, ok := parseNumber(m[2]); ok {
			virtual := m[1] == "compute" || m[3] == "-virtual"
			return List{{Arch: arch, Cubin: !virtual, PTX: virtual || m[3] == "+ptx"}}, nil
		}
	}
	return nil, fmt.Errorf("%q is not an architecture or a GPU that cuthin knows; give its compute capability, as in sm_86 or 8.6", word)
}

// cubins asks for a cubin of each architecture, and perhaps the last one's PTX.
func cubins(archs []Arch, ptx bool) List {
	list := make(List, len(archs))
	for i, a := range archs {
		list[i] = Target{Arch: a, Cubin: true, PTX: ptx && i == len(archs)-1}
	}
	return list
}

// merged sorts the list and joins the targets of one architecture.
func (l List) merged() List {
	slices.SortFunc(l, func(a, b Target) int { return a.Arch.Compare(b.Arch) })
	var out List
	for _, t := range l {
		n := len(out) - 1
		if n >= 0 && out[n].Arch == t.Arch {
			out[n].Cubin = out[n].Cubin || t.Cubin
			out[n].PTX = out[n].PTX || t.PTX
		} else {
			out = append(out, t)
		}
	}
	return out
}

// check refuses an architecture that never existed. Majors from 10 on still
// gain members, so any number past sm_103 is taken as new.
func (p Parser) check(a Arch) error {
	at, found := slices.BinarySearch(known, a.Number)
	switch {
	case a.Suffix == Specific && a.Number < 90, a.Suffix == Family && a.Number < 100:
		return fmt.Errorf("there is no %v: the suffix a starts at sm_90 and f at sm_100; use %v", a, a.GPU())
	case found:
		return nil
	case a.Number > 103:
		if p.Notice != nil {
			p.Notice(fmt.Sprintf("%v is newer than cuthin's table; assuming that the usual compatibility rules hold", a))
		}
		return nil
	}
	at = max(at, 1)
	return fmt.Errorf("there is no %v; the nearest are sm_%d and sm_%d", a, known[at-1], known[at])
}
