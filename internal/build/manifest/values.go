package manifest

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/internal/build/steps"
)

// A reader turns values as written into checked ones, and keeps the first
// mistake. Its methods take the value's place, such as "library.0.sources".
type reader struct {
	*source
	dir       string
	generated []string // folders that no wildcard looks into
	err       error
	warnings  []string

	subfolder    string   // of the build folder, for this kind of build
	generatedDir string   // what ${GENERATED} stands for, if the manifest generates anything
	outputs      []string // of the [[generate]] tables so far
}

func (r *reader) fail(place string, err error) {
	if r.err == nil && err != nil {
		r.err = r.at(place, err)
	}
}

func (r *reader) warn(place, text string) {
	r.warnings = append(r.warnings, r.at(place, errors.New("warning: "+text)).Error())
}

func (r *reader) resolve(path string) string { return filepath.Clean(steps.Resolve(r.dir, path)) }

func keyOf(place string) string { return place[strings.LastIndex(place, ".")+1:] }

// items returns the elements of a list, or the one value that stands for a list.
func items(v any) []any {
	if list, ok := v.([]any); ok || v == nil {
		return list
	}
	return []any{v}
}

func (r *reader) strings(place string, v any) (list []string) {
	for _, item := range items(v) {
		s, ok := item.(string)
		if !ok || strings.ContainsRune(s, 0) {
			r.fail(place, fmt.Errorf("%s takes a list of strings, as in [\"a\", \"b\"]", keyOf(place)))
		}
		list = append(list, s)
	}
	return list
}

// scalar takes a string or a number. 8.0 stays 8.0.
func (r *reader) scalar(place string, v any) string {
	switch v := v.(type) {
	case nil:
	case string:
		return v
	case int64:
		return strconv.FormatInt(v, 10)
	case float64:
		if v == float64(int64(v)) {
			return strconv.FormatFloat(v, 'f', 1, 64)
		}
		return strconv.FormatFloat(v, 'f', -1, 64)
	default:
		r.fail(place, fmt.Errorf("%s takes a string or a number", keyOf(place)))
	}
	return ""
}

// version refuses a fraction, which TOML reads as a number: 3.10 would become 3.1.
func (r *reader) version(place string, v any) string {
	if _, ok := v.(float64); ok {
		r.fail(place, fmt.Errorf("%s needs quotes, since as a number 3.10 would be 3.1", keyOf(place)))
	}
	return r.scalar(place, v)
}

func (r *reader) scalars(place string, v any) (list []string) {
	for _, item := range items(v) {
		list = append(list, r.scalar(place, item))
	}
	return list
}

func (r *reader) choice(place, value string, choices ...string) string {
	lower := strings.ToLower(value)
	if value != "" && !slices.Contains(choices, lower) {
		r.fail(place, fmt.Errorf(`%s cannot be %q; choose "%s"`, keyOf(place), value, strings.Join(choices, `" or "`)))
	}
	return lower
}
