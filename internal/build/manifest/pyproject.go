package manifest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// PyprojectName is the file, beside a manifest, whose [project] table may describe the wheels.
const PyprojectName = "pyproject.toml"

// A pyproject is a pyproject.toml whose [project] table describes the manifest's wheels.
type pyproject struct {
	*source
	table map[string]any
}

// adoptPyproject lets the pyproject.toml beside the manifest describe its wheels, if that names
// cuthin as its backend, or if the [wheel] table has no name. Any other belongs to another build system.
func (m *Manifest) adoptPyproject() error {
	path := filepath.Join(filepath.Dir(m.Path), PyprojectName)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	var file map[string]any
	var src *source
	if err == nil {
		src, err = decode(path, data, &file)
	}
	unnamed := m.Wheel != nil && m.Wheel.Name == ""
	if err != nil && unnamed {
		return err
	} else if err != nil {
		m.pyprojectErr = err // it may be another's, so only a wheel with no other description fails
		return nil
	}
	system, _ := file["build-system"].(map[string]any)
	table, described := file["project"].(map[string]any)
	if !described || system["build-backend"] != "cuthin" && !unnamed {
		return nil
	}
	m.pyproject = &pyproject{src, table}
	m.Wheel = cmp.Or(m.Wheel, &Wheel{})
	if err := m.checkKeysAreInOnePlace(); err != nil {
		return err
	}
	// What needs only these need not read the whole table.
	m.Wheel.Name, _ = table["name"].(string)
	if version, ok := table["version"].(string); ok {
		m.Wheel.Version = version
	}
	return nil
}

func (p *pyproject) isDynamic(key string) bool {
	return slices.Contains(items(p.table["dynamic"]), any(key))
}

// sharedKeys gives, for each key that [project] shares with [wheel], its name in [wheel].
var sharedKeys = map[string]string{
	"name": "name", "version": "version", "description": "description", "authors": "author", "readme": "readme",
	"license": "license", "license-files": "license_files", "urls": "urls", "requires-python": "requires_python",
	"dependencies": "dependencies", "optional-dependencies": "extras", "scripts": "scripts",
}

// given returns the names of the shared keys that the table has.
func (w *Wheel) given() map[string]bool {
	return map[string]bool{
		"name": w.Name != "", "version": w.Version != "", "description": w.Description != "", "author": w.Author != "",
		"readme": w.Readme != "", "license": w.License != "", "license_files": w.LicenseFiles != nil, "urls": w.URLs != nil,
		"requires_python": w.RequiresPython != "", "dependencies": w.Dependencies != nil,
		"extras": w.Extras != nil, "scripts": w.Scripts != nil,
	}
}

// checkKeysAreInOnePlace refuses what [wheel] says behind the back of [project], which installers read for themselves.
func (m *Manifest) checkKeysAreInOnePlace() error {
	given := m.Wheel.given()
	for _, key := range slices.Sorted(maps.Keys(sharedKeys)) {
		ours := sharedKeys[key]
		switch {
		case !given[ours]:
		case m.pyproject.table[key] != nil:
			return m.At("wheel."+ours, fmt.Errorf("%s is given here, and as %s in the [project] table of %s; remove it here",
				ours, key, PyprojectName))
		case !m.pyproject.isDynamic(key):
			return m.At("wheel."+ours, fmt.Errorf("the [project] table of %s describes the wheel; move %s there, as %s",
				PyprojectName, ours, key))
		}
	}
	return nil
}

// checkProjectKeys refuses unknown keys, and dynamic ones that nothing supplies.
func (r *reader) checkProjectKeys(p *pyproject, known []string, given map[string]bool) {
	for _, key := range slices.Sorted(maps.Keys(p.table)) {
		spelled := strings.ReplaceAll(strings.ToLower(key), "_", "-")
		switch {
		case key == "dynamic" || slices.Contains(known, key):
		case slices.Contains(known, spelled):
			r.fail("project."+key, fmt.Errorf("unknown key %q; write %q", key, spelled))
		default:
			r.fail("project."+key, fmt.Errorf("unknown key %q; the keys here are %s and dynamic", key, strings.Join(known, ", ")))
		}
	}
	for _, key := range r.strings("project.dynamic", p.table["dynamic"]) {
		switch {
		case key == "dependencies": // the build adds to them
		case p.table[key] != nil:
			r.fail("project.dynamic", fmt.Errorf("%s is both given and listed in dynamic; remove one", key))
		case key == "name" || key != "version" && !given[sharedKeys[key]]:
			r.fail("project.dynamic", fmt.Errorf("cuthin cannot work out %q; give it in this table, and take it out of dynamic", key))
		}
	}
	if p.table["name"] == nil {
		r.fail("project", errors.New(`the project has no name; add one, as in name = "blur"`))
	}
	if p.table["version"] == nil && !p.isDynamic("version") {
		r.fail("project", errors.New(`the project has no version; add version = "1.0", or dynamic = ["version"] to take it from git's tag`))
	}
}
