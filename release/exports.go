package release

import (
	"context"
	"fmt"
	"slices"

	"github.com/cuthin/cuthin/symbols"
)

// reviewVersionScripts warns of what a project's own version script gets wrong
// and its linker accepts: a name that is not there, and exported internals.
// It refuses a script that hides an extension module from Python.
func (p *project) reviewVersionScripts(ctx context.Context) error {
	for i, built := range p.libraries() {
		l := p.Libraries[i]
		if l.VersionScript == "" {
			continue
		}
		scriptFile, file := p.shown(l.VersionScript), p.shown(built.Path)
		script, err := symbols.ReadFile(scriptFile)
		if err != nil {
			return err
		}
		exports, err := symbols.ReadFile(file)
		if err != nil {
			return err
		}
		isInit := func(e symbols.Export) bool { return e.Name == "PyInit_"+moduleName(l) }
		if l.PythonModule != "" && !slices.ContainsFunc(exports.Exports, isInit) {
			return l.At("version_script", fmt.Errorf("%s does not export PyInit_%s, so Python could not import it; define that, and make it global in %s", file, moduleName(l), scriptFile))
		}
		var missing []string
		for _, d := range symbols.Diff(script, exports) {
			if d.Change == symbols.Missing {
				missing = append(missing, d.Symbol)
			}
		}
		if len(missing) > 0 {
			p.notice(fmt.Sprintf("%s names %s, which %s does not export; correct or remove that", scriptFile, firstOf(missing), file))
		}

		report, err := symbols.Examine(ctx, file)
		if err != nil {
			return err
		}
		var leaked []string
		for _, f := range report.Findings {
			// With the shared runtime, a caller can launch an exported kernel.
			if f.Rule == symbols.LeakedRegistration || f.Rule == symbols.LeakedKernel && !l.SharedCudart {
				leaked = slices.Concat(leaked, f.Symbols)
			}
		}
		if len(leaked) > 0 {
			p.notice(fmt.Sprintf(`%s exports nvcc's symbols for kernels (%s), so another library in the process could run the wrong code; narrow its patterns, and end it with "local: *;"`,
				scriptFile, firstOf(leaked)))
		}
	}
	return nil
}

func firstOf(names []string) string {
	if len(names) == 1 {
		return names[0]
	}
	return fmt.Sprintf("%s and %d more", names[0], len(names)-1)
}
