package symbols

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

// A version script, as GNU ld and lld read it:
//
//	[VERSION_2] {                       # a comment
//	  global: name; pattern*; extern "C++" { ns::*; "f(int)"; };
//	  local: *;                         /* another */
//	} [VERSION_1];
//
// A linker script wraps the same in VERSION { }. Names in quotes are not patterns.

const maxScriptNesting = 16

type scriptParser struct {
	table Table
	rest  string
	line  int
	token token // the next one; empty at the end or after an error
	err   error
}

func parseScript(text string) (*Table, error) {
	p := scriptParser{table: Table{Format: VersionScript}, rest: text, line: 1}
	p.advance()
	if p.wrapped() {
		p.advance()
		p.expect("{")
		p.nodes()
		p.expect("}")
		p.accept(";")
	} else {
		p.nodes()
	}
	if p.token != (token{}) {
		p.fail(fmt.Errorf("unexpected %v", p.token))
	}
	if p.err != nil {
		return nil, p.err
	}
	return &p.table, nil
}

// wrapped tells "VERSION { V1 {" from a node that happens to be named VERSION.
func (p scriptParser) wrapped() bool {
	if !p.accept("VERSION") || !p.accept("{") {
		return false
	}
	if !p.token.is("{") {
		p.advance()
	}
	return p.token.is("{")
}

func (p *scriptParser) fail(err error) {
	if p.err == nil {
		p.err = fmt.Errorf("line %d: %w", p.line, err)
	}
	p.token, p.rest = token{}, ""
}

func (p *scriptParser) skip(n int) {
	p.line += strings.Count(p.rest[:n], "\n")
	p.rest = p.rest[n:]
}

func (p *scriptParser) skipBlanks() {
	for {
		p.skip(len(p.rest) - len(strings.TrimLeftFunc(p.rest, unicode.IsSpace)))
		switch {
		case strings.HasPrefix(p.rest, "#"):
			comment, _, _ := strings.Cut(p.rest, "\n")
			p.skip(len(comment))
		case strings.HasPrefix(p.rest, "/*"):
			comment, _, closed := strings.Cut(p.rest[2:], "*/")
			if !closed {
				p.fail(errors.New("a comment is not closed"))
				return
			}
			p.skip(len(comment) + 4)
		default:
			return
		}
	}
}

func (p *scriptParser) advance() {
	p.skipBlanks()
	var err error
	switch s := p.rest; {
	case s == "":
		p.token = token{}
	case s[0] == '"':
		p.token, p.rest, err = cutQuoted(s)
	case strings.IndexByte("{};,", s[0]) >= 0 || s[0] == ':' && !strings.HasPrefix(s, "::"):
		p.token, p.rest = token{text: s[:1]}, s[1:]
	case s[0] == '/':
		err = errors.New("unexpected /; a comment starts with # or /*")
	default:
		p.token, p.rest, err = cutWord(s[:scriptWordEnd(s)], unicode.IsSpace)
		p.rest = s[len(p.token.text):]
	}
	if err != nil {
		p.fail(err)
	}
}

// scriptWordEnd returns where a name ends: "::" is part of one, ":" is not.
func scriptWordEnd(s string) int {
	for i := 0; i < len(s); i++ {
		if strings.HasPrefix(s[i:], "::") {
			i++
		} else if strings.IndexByte("{};,:\"#/ \t\n", s[i]) >= 0 {
			return i
		}
	}
	return len(s)
}

func (p *scriptParser) accept(text string) bool {
	if !p.token.is(text) {
		return false
	}
	p.advance()
	return true
}

func (p *scriptParser) expect(text string) {
	if !p.accept(text) {
		p.fail(fmt.Errorf("expected %q, found %v", text, p.token))
	}
}

func (p *scriptParser) atName() bool {
	return p.token.text != "" && (p.token.quoted || !strings.Contains("{ } ; , :", p.token.text))
}

func (p *scriptParser) name() token {
	t := p.token
	if !p.atName() {
		p.fail(fmt.Errorf("expected a name, found %v", t))
	}
	p.advance()
	return t
}

func (p *scriptParser) nodes() {
	for p.atName() || p.token.is("{") {
		var like Export
		if p.atName() {
			like.Version = p.name().text
		}
		p.block(like, &p.table.Exports, 0)
		for p.atName() { // the versions that this one inherits from
			p.advance()
		}
		p.expect(";")
	}
}

// block adds the names between a pair of braces to list, or to the list that a label chooses.
func (p *scriptParser) block(like Export, list *[]Export, depth int) {
	if depth > maxScriptNesting {
		p.fail(fmt.Errorf("extern blocks are nested more than %d deep", maxScriptNesting))
	}
	p.expect("{")
	for p.err == nil && !p.accept("}") {
		t := p.name()
		switch {
		case t.is("global") && p.accept(":"):
			list = &p.table.Exports
			continue
		case t.is("local") && p.accept(":"):
			list = &p.table.hidden
			continue
		case t.is("extern") && p.token.quoted:
			language := p.name()
			inner := like
			inner.CPlus = strings.EqualFold(language.text, "C++")
			if !inner.CPlus && !strings.EqualFold(language.text, "C") {
				p.fail(fmt.Errorf(`the language %v is neither "C" nor "C++"`, language))
			}
			p.block(inner, list, depth+1)
		default:
			e := like
			e.Name, e.Pattern = t.text, !t.quoted && strings.ContainsAny(t.text, "*?[")
			*list = append(*list, e)
		}
		if !p.token.is("}") {
			p.expect(";")
		}
	}
}
