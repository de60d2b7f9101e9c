package wheel

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// The groups of entry points for which installers write commands.
const (
	ConsoleScripts = "console_scripts"
	GUIScripts     = "gui_scripts"
)

const dottedName = `[A-Za-z_]\w*(\.[A-Za-z_]\w*)*`

var (
	scriptName = regexp.MustCompile(`^\w[\w.+-]*$`)
	entryPoint = regexp.MustCompile(`^` + dottedName + `:` + dottedName + `$`)

	groupName    = regexp.MustCompile(`^[\w-]+(\.[\w-]+)*$`)
	pluginName   = regexp.MustCompile(`^[^\s=\[#;]([^=\pC]*[^\s=])?$`)
	pluginTarget = regexp.MustCompile(`^` + dottedName + `(:` + dottedName + `)?( *\[[\w., -]+\])?$`)
)

// groups returns every entry point, by its group and its name.
func (p Project) groups() map[string]map[string]string {
	groups := map[string]map[string]string{ConsoleScripts: p.Scripts}
	maps.Copy(groups, p.EntryPoints)
	maps.DeleteFunc(groups, func(_ string, entries map[string]string) bool { return len(entries) == 0 })
	return groups
}

func (p Project) checkEntryPoints() error {
	groups := p.groups()
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		if !groupName.MatchString(group) {
			return fmt.Errorf("%q cannot name a group of entry points: write it like \"blur.filters\"", group)
		}
		isCommand := group == ConsoleScripts || group == GUIScripts
		for _, name := range slices.Sorted(maps.Keys(groups[group])) {
			switch target := groups[group][name]; {
			case isCommand && !scriptName.MatchString(name):
				return fmt.Errorf("%q cannot name a command: use ASCII letters, digits, '-', '_' and '.'", name)
			case isCommand && !entryPoint.MatchString(target):
				return fmt.Errorf("%q is not a function for %s to call: write it like \"blur.cli:main\"", target, name)
			case !pluginName.MatchString(name):
				return fmt.Errorf("%q cannot name an entry point: use letters, digits, '-', '_' and '.'", name)
			case !pluginTarget.MatchString(target):
				return fmt.Errorf("%q is not a module or an object for %s: write it like \"blur.filters:Box\"", target, name)
			}
		}
	}
	return nil
}

// entryPoints returns entry_points.txt, or nil if there are none.
func (p Project) entryPoints() (text []byte) {
	groups := p.groups()
	for _, group := range slices.Sorted(maps.Keys(groups)) {
		if text != nil {
			text = append(text, '\n')
		}
		text = fmt.Appendf(text, "[%s]\n", group)
		for _, name := range slices.Sorted(maps.Keys(groups[group])) {
			text = fmt.Appendf(text, "%s = %s\n", name, groups[group][name])
		}
	}
	return text
}
