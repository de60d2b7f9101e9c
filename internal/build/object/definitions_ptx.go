package object

import (
	"crypto/sha256"
	"io"
	"regexp"
	"strings"
)

var (
	ptxStart = regexp.MustCompile(`^\.(weak|visible|extern|common|func|entry|global|const|shared)\b`)
	// ptxName matches the head of a function, or else of a variable.
	ptxName = regexp.MustCompile(`^(?:\.(\w+)\s+)?(?:\.(func|entry)\s+(?:\.attribute\(.*?\)\s*)?(?:\([^)]*\)\s*)?([\w$]+)|` +
		`\.(global|const|shared)\s[^=;]*?([\w$]+)(?:\[\d*\])*\s*[=;])`)
	ptxToken = regexp.MustCompile(`[\w$]+|[^\w$]+`)
	// ptxCounted matches the part of a generated name that counts through the whole file.
	ptxCounted = regexp.MustCompile(`^(\$L__BB|\$L__tmp|\$L__func_begin|\$L__func_end|__local_depot|prototype_)\d+`)
)

func (m *module) readPTX(text string) {
	bodies := map[string]string{}
	for _, statement := range ptxStatements(text) {
		head := ptxName.FindStringSubmatch(statement)
		if head == nil {
			continue
		}
		linkage, kind, name := head[1], head[2]+head[4], head[3]+head[5]
		it := &item{local: linkage == "", function: head[2] != ""}
		it.Weak = linkage == "weak" || linkage == "common"
		it.Kernel = kind == "entry"
		it.Variable = kind == "global" || kind == "const"
		switch {
		case linkage == "extern" && kind != "shared":
			m.imports = append(m.imports, name)
		case linkage == "extern", it.function && strings.HasSuffix(statement, ";\n"): // only declared
		default:
			m.items[name] = it
			bodies[name] = statement
		}
	}
	for name, it := range m.items {
		h := sha256.New()
		for _, token := range ptxToken.FindAllString(bodies[name], -1) {
			if m.items[token] != nil {
				it.uses = append(it.uses, token)
			} else if strings.IndexByte("$_p", token[0]) >= 0 {
				io.WriteString(h, ptxCounted.ReplaceAllString(strings.TrimPrefix(token, name), "$1"))
			} else {
				io.WriteString(h, token)
			}
		}
		it.body = digest(h.Sum(nil))
	}
}

// ptxStatements returns the functions and variables, without comments and line numbers.
func ptxStatements(text string) (statements []string) {
	var current strings.Builder
	depth := 0
	for line := range strings.Lines(text) {
		line, _, _ = strings.Cut(line, "//")
		line = strings.TrimSpace(line)
		lineNumber := strings.HasPrefix(line, ".loc\t") || strings.HasPrefix(line, ".loc ")
		if line == "" || lineNumber || current.Len() == 0 && !ptxStart.MatchString(line) {
			continue
		}
		current.WriteString(line + "\n")
		depth += strings.Count(line, "{") - strings.Count(line, "}")
		ends := strings.HasSuffix(line, "}") || strings.HasSuffix(line, ";") && !strings.HasPrefix(line, ".pragma")
		if depth == 0 && ends {
			statements = append(statements, current.String())
			current.Reset()
		}
	}
	return statements
}
