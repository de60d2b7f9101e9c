package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/cuthin/cuthin/internal/safefile"
)

// A source is a manifest's text, kept so that errors can show their line.
type source struct {
	path  string
	text  []byte
	lines map[string]int // by place, such as "library.0.sources"
}

// decode fills t from a TOML file as editors save it.
func decode(path string, data []byte, t any) (*source, error) {
	s := &source{path: path, text: []byte(safefile.Text(data))}
	if !bytes.Contains(s.text, []byte("\n")) {
		s.text = bytes.ReplaceAll(s.text, []byte("\r"), []byte("\n"))
	}
	for n, line := range bytes.Split(s.text, []byte("\n")) {
		if !utf8.Valid(line) {
			return nil, s.atLine(n+1, errors.New("this line is not UTF-8; save the file in that encoding"))
		}
	}
	err := toml.NewDecoder(bytes.NewReader(s.text)).DisallowUnknownFields().Decode(t)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, s.atLine(line, unknownKey(unknown.Errors[0].Key()))
	} else if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, column := bad.Position()
		return nil, s.atLine(line, errors.New(reword(wholeCharacter(bad.Error(), s.line(line), column), s.line(line))))
	} else if err != nil {
		return nil, s.atLine(0, errors.New(reword(err.Error(), "")))
	}
	return s, s.index()
}

// index records the line of each table and key.
func (s *source) index() error {
	s.lines = map[string]int{}
	count := map[string]int{} // of each array of tables, so far
	var p unstable.Parser
	p.Reset(s.text)
	table := ""
	for p.NextExpression() {
		e := p.Expression()
		var parts []string
		line := 0
		for key := e.Key(); key.Next(); {
			parts, line = append(parts, string(key.Node().Data)), p.Shape(key.Node().Raw).Start.Line
		}
		if e.Kind == unstable.KeyValue {
			s.lines[strings.TrimPrefix(table+"."+strings.Join(parts, "."), ".")] = line
			continue
		}
		table = ""
		for i, part := range parts {
			table = strings.TrimPrefix(table+"."+part, ".")
			if i == len(parts)-1 && e.Kind == unstable.ArrayTable {
				count[table]++
			}
			name := strings.Join(parts[:i+1], ".")
			if count[table] > 0 {
				table = fmt.Sprint(table, ".", count[table]-1)
			} else if slices.Contains([]string{"library", "library.group", "program", "program.group", "generate", "opencl"}, name) {
				return s.atLine(line, fmt.Errorf("write [[%s]], with two brackets", name))
			}
		}
		s.lines[table] = line
	}
	return p.Error()
}

// at places err at a key's line, or else at its table's.
func (s *source) at(place string, err error) error {
	for s.lines[place] == 0 && place != "" {
		place = place[:max(strings.LastIndex(place, "."), 0)]
	}
	return s.atLine(s.lines[place], err)
}

func (s *source) atLine(n int, err error) error {
	if n == 0 {
		return fmt.Errorf("%s: %w", s.path, err)
	}
	return fmt.Errorf("%s:%d: %w\n%5d | %s", s.path, n, err, n, s.line(n))
}

func (s *source) line(n int) string {
	if lines := bytes.Split(s.text, []byte("\n")); n >= 1 && n <= len(lines) {
		return strings.ToValidUTF8(strings.TrimRight(string(lines[n-1]), "\r"), "?")
	}
	return ""
}

var firstByte = regexp.MustCompile(`U\+00[C-F][0-9A-F]( '.')?`)

// wholeCharacter corrects a message that names only the first byte of the character at a column.
func wholeCharacter(message, line string, column int) string {
	c, _ := utf8.DecodeRuneInString(line[min(max(column-1, 0), len(line)):])
	if c < utf8.RuneSelf || c == utf8.RuneError {
		return message
	}
	return firstByte.ReplaceAllLiteralString(message, fmt.Sprintf("%#U", c))
}

var wrongType = regexp.MustCompile(`^cannot (?:decode|store|assign) .* of type (\S+)$`)

// reword puts the TOML library's complaints in the manifest's terms.
func reword(message, line string) string {
	message = strings.TrimPrefix(message, "toml: ")
	m := wrongType.FindStringSubmatch(message)
	switch {
	case m != nil && m[1] == "string":
		return "this key takes one string, in quotes"
	case m != nil && strings.TrimPrefix(m[1], "*") == "bool":
		return "this key takes true or false, without quotes"
	case m != nil && m[1] == "[]string":
		return `this key takes a list of strings, as in ["a", "b"]`
	case m != nil:
		return "this must be a table"
	case strings.ContainsAny(line, "“”‘’"):
		return message + `; use straight quotes (")`
	case strings.ContainsRune(line, '\u00a0'):
		return message + "; replace the no-break space with a plain one"
	case strings.Contains(line, `\`):
		return message + "; write paths with forward slashes, or in single quotes"
	}
	return message
}

// unknownKey says where a key belongs, or which keys its table has.
func unknownKey(key toml.Key) error {
	table, name := reflect.TypeFor[fileTable](), ""
	for _, name = range key {
		inner, ok := keysOf(table)[name]
		if !ok || inner.Kind() != reflect.Struct {
			break
		}
		table = inner
	}
	var known []string
	for k := range keysOf(table) {
		known = append(known, k)
	}
	if key[0] == "program" {
		known = slices.DeleteFunc(known, func(k string) bool { return slices.Contains(libraryKeys, k) })
	}
	slices.Sort(known)
	loose := func(s string) string {
		return strings.TrimSuffix(strings.NewReplacer("_", "", "-", "").Replace(strings.ToLower(s)), "s")
	}
	if i := slices.IndexFunc(known, func(k string) bool { return loose(k) == loose(name) }); i >= 0 {
		return fmt.Errorf("unknown key %q; write %q", name, known[i])
	}
	if name == "group" && len(key) == 1 {
		return errors.New(`unknown key "group"; write [[library.group]], below the library that it belongs to`)
	}
	if name == "arch" && (table == reflect.TypeFor[libraryTable]() || table == reflect.TypeFor[programTable]()) {
		return fmt.Errorf(`unknown key "arch" here; move it to the top of the file, or into a [[%s.group]] with the sources that it is for`, key[0])
	}
	if _, top := keysOf(reflect.TypeFor[fileTable]())[name]; top {
		return fmt.Errorf("unknown key %q here; move it to the top of the file, above the first table", name)
	}
	if _, ok := keysOf(reflect.TypeFor[libraryTable]())[name]; ok && len(key) == 1 {
		return fmt.Errorf("unknown key %q here; move it under a [[library]] line", name)
	}
	if _, ok := keysOf(reflect.TypeFor[libraryTable]())[name]; ok && table == reflect.TypeFor[groupTable]() {
		return fmt.Errorf("unknown key %q here; it is for the whole %s, so move it above the [[%[2]s.group]] line", name, key[0])
	}
	return fmt.Errorf("unknown key %q; the keys here are %s", name, strings.Join(known, ", "))
}

// keysOf returns a table's keys, each with the type of its value or its elements.
func keysOf(table reflect.Type) map[string]reflect.Type {
	keys := map[string]reflect.Type{}
	for _, f := range reflect.VisibleFields(table) {
		if name, _, _ := strings.Cut(f.Tag.Get("toml"), ","); name != "" && name != "-" {
			keys[name] = f.Type
			if f.Type.Kind() == reflect.Slice || f.Type.Kind() == reflect.Pointer {
				keys[name] = f.Type.Elem()
			}
		}
	}
	return keys
}
