package conda

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/device/serve"
	"github.com/cuthin/cuthin/internal/device/stamp"
)

// Thinning adds three things to an index:
//
//	"build":          "h1a2b_0_sm90"                  the mark, by which users ask for the build
//	"track_features": "cuthin_thinned"                solvers take a build that has a feature only if they must
//	"constrains":     ["__cuda_arch >=9.0,<10.0"]     refuses a wrong GPU, and is ignored where none is detected (CEP 46)
const (
	feature    = "cuthin_thinned"
	constraint = "__cuda_arch "
	// markForAll is the mark of a build that keeps every GPU.
	markForAll = "_thin"
	// maxBuild is the longest build string that CEP 26 allows.
	maxBuild = 64
)

var (
	markPattern  = regexp.MustCompile(`((_sm\d+)+|` + markForAll + `)$`)
	rangePattern = regexp.MustCompile(`^>=(\d+)\.(\d)(?:,<(\d+)\.(\d))?$`)
	// These fields become parts of a path.
	namePattern = regexp.MustCompile(`^\w[\w.+!-]*$`)
)

// An index is what info/index.json says.
type index struct {
	Name, Version, Build, Subdir string
	Constrains                   []string

	features []string
	// fields holds all that was read, known or not.
	fields map[string]any
}

func parseIndex(text []byte) (x index, err error) {
	if err := json.Unmarshal(text, &x); err != nil {
		return x, err
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	if err := decoder.Decode(&x.fields); err != nil {
		return x, err
	}
	for _, name := range []string{x.Name, x.Version, x.Build, x.Subdir} {
		if !namePattern.MatchString(name) {
			return x, fmt.Errorf("%q cannot be a name, a version, a build or a subdir", name)
		}
	}
	if features := x.fields["track_features"]; features != nil { // a string, or in old packages a list
		x.features = strings.FieldsFunc(fmt.Sprint(features), func(r rune) bool { return strings.ContainsRune("[, ]", r) })
	}
	return x, nil
}

// stem is the name of the package's file, without its ending.
func (x index) stem() string { return x.Name + "-" + x.Version + "-" + x.Build }

func (x index) isThinned() bool { return slices.Contains(x.features, feature) }

// fat returns the index without what thinning added.
func (x index) fat() index {
	if !x.isThinned() {
		return x
	}
	x.Build = markPattern.ReplaceAllString(x.Build, "")
	x.features = slices.DeleteFunc(slices.Clone(x.features), func(f string) bool { return f == feature })
	if last := len(x.Constrains) - 1; last >= 0 && strings.HasPrefix(x.Constrains[last], constraint) {
		x.Constrains = x.Constrains[:last]
	}
	return x
}

// thinned returns the index of the build for some GPUs, whose files have that reach.
func (x index) thinned(targets fatbin.List, reach serve.Reach) index {
	x = x.fat()
	x.Build += markOf(targets)
	x.features = append(slices.Clip(x.features), feature)
	x.Constrains = append(slices.Clip(x.Constrains), constraint+servedVersions(targets.GPUs(), reach))
	return x
}

func markOf(targets fatbin.List) (mark string) {
	if targets.IsAll() {
		return markForAll
	}
	for _, gpu := range targets.GPUs() {
		mark += "_sm" + gpu.Short()
	}
	return mark
}

// servedVersions spells the GPUs that a build serves as conda's versions, as in >=8.0,<8.7|>=12.0.
func servedVersions(gpus []fatbin.Arch, reach serve.Reach) string {
	purpose := serve.PurposeOf(gpus, func(fatbin.Arch) serve.Reach { return reach }, nil)
	isServed := func(gpu fatbin.Arch) bool {
		if purpose.Fatbins == 0 { // nothing says what the build needs
			return !reach.Lost.Has(gpu)
		}
		return reach.Ask(gpu, purpose) == serve.Served
	}
	var ranges []string
	isOpen := false
	for _, gpu := range stamp.Where(func(fatbin.Arch) bool { return true }).GPUs() {
		switch serves := slices.Contains(gpus, gpu) || isServed(gpu); {
		case serves && !isOpen:
			ranges = append(ranges, fmt.Sprintf(">=%d.%d", gpu.Major(), gpu.Minor()))
			isOpen = true
		case !serves && isOpen:
			ranges[len(ranges)-1] += fmt.Sprintf(",<%d.%d", gpu.Major(), gpu.Minor())
			isOpen = false
		}
	}
	return strings.Join(ranges, "|")
}

// all returns every field, as it now is.
func (x index) all() map[string]any {
	fields := maps.Clone(x.fields)
	fields["build"] = x.Build
	fields["constrains"] = append([]string{}, x.Constrains...)
	fields["track_features"] = strings.Join(x.features, " ")
	return fields
}

// encode spells JSON as conda's tools do.
func encode(value any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	err := encoder.Encode(value)
	return text.Bytes(), err
}

// judgeIndex allows an index to gain the three things that thinning adds, if they agree with each other.
func judgeIndex(before, after []byte) error {
	was, err1 := parseIndex(before)
	now, err2 := parseIndex(after)
	switch err := errors.Join(err1, err2); {
	case err != nil:
		return err
	case !now.isThinned():
		return errors.New("it changed, and lacks the feature " + feature + ", so a solver may take it for the fat package")
	case !reflect.DeepEqual(was.fat().all(), now.fat().all()):
		return errors.New("more changed in it than the mark of its build, its feature and its constraint on the GPU")
	case len(now.Constrains) == len(now.fat().Constrains):
		return errors.New("it has no constraint on the GPU")
	}
	versions := strings.TrimPrefix(now.Constrains[len(now.Constrains)-1], constraint)
	var allowed stamp.Set
	for text := range strings.SplitSeq(versions, "|") {
		bounds := rangePattern.FindStringSubmatch(text)
		if bounds == nil {
			return fmt.Errorf("%q is no range of GPUs", text)
		}
		from, _ := strconv.Atoi(bounds[1] + bounds[2]) // these are digits
		to, _ := strconv.Atoi(bounds[3] + bounds[4])   // or, for an open range, nothing
		allowed = allowed.Or(stamp.Where(func(gpu fatbin.Arch) bool { return gpu.Number >= from && (to == 0 || gpu.Number < to) }))
	}
	if now.Build == was.Build {
		return nil
	}
	for _, digits := range strings.Split(markPattern.FindString(now.Build), "_sm")[1:] {
		if number, _ := strconv.Atoi(digits); !allowed.Has(fatbin.Arch{Number: number}) {
			return fmt.Errorf("its build is for sm_%s, which its constraint refuses", digits)
		}
	}
	return nil
}
