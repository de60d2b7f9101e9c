package wheel

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/pack/zip"
)

// An importName is something that Python can import from a wheel.
type importName struct {
	// files define it: a package's __init__ in any form, a source file, or an extension module.
	files []zip.Entry
	// isSingleSource is set for blur.py or blur.pyc. Python prefers anything else to a .py file beside it.
	isSingleSource bool
}

var (
	sitePrefix = regexp.MustCompile(`^[^/]+\.data/(purelib|platlib)/`)
	moduleFile = regexp.MustCompile(`^((?:[\pL_][\pL\w]*/)*[\pL_][\pL\w]*)(\.pyc?|(?:\.[\w-]+)?\.(?:so|pyd))$`)
	// namespaceInit matches the __init__.py that each part of an old kind of namespace package brings.
	namespaceInit = regexp.MustCompile(`^(\s*(#.*|try:|except.*:|pass|.*\b(pkgutil|pkg_resources|extend_path)\b.*)(\s+|$))+$`)
)

// importable returns the outermost packages and modules of the wheels, by their
// paths without a suffix. It looks through namespace packages, which others share.
func importable(wheels ...*Wheel) map[string]importName {
	modules := map[string]importName{}
	for _, w := range wheels {
		for _, f := range w.Files {
			m := moduleFile.FindStringSubmatch(sitePrefix.ReplaceAllString(f.Name, ""))
			if m == nil || isGuard(f) || strings.Contains(m[1], "__pycache__/") {
				continue
			}
			name, isPackage := strings.CutSuffix(m[1], "/__init__")
			isLibrary := m[2] == ".so" && strings.HasPrefix(path.Base(m[1]), "lib")
			if isLibrary || isPackage && declaresNamespace(f) {
				continue
			}
			found := modules[name]
			found.files = append(found.files, f)
			found.isSingleSource = found.isSingleSource || !isPackage && (m[2] == ".py" || m[2] == ".pyc")
			modules[name] = found
		}
	}
	maps.DeleteFunc(modules, func(name string, _ importName) bool {
		for outer := path.Dir(name); outer != "."; outer = path.Dir(outer) {
			if modules[outer].files != nil {
				return true
			}
		}
		return false
	})
	return modules
}

func declaresNamespace(init zip.Entry) bool {
	const largest = 4096
	if init.Size > largest {
		return false
	}
	text, _ := readText(init) // damage shows when the wheel is thinned
	declares := func(call string) bool { return strings.Contains(string(text), call) }
	return slices.ContainsFunc([]string{"extend_path(", "declare_namespace("}, declares) && namespaceInit.Match(text)
}
