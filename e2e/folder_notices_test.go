//go:build unix

package e2e

import "testing"

// conda and uv link an environment's files to their caches, which keep the fat bytes.
func TestInPlaceSaysWhenHardLinksKeepTheDiskFull(t *testing.T) {
	t.Parallel()
	const notice = `hard.link`
	for name, c := range map[string]struct {
		otherName, line string
		noticed         bool
	}{
		"a folder":           {"cache/k.fatbin", "thin env --in-place", true},
		"a dry run":          {"cache/k.fatbin", "thin env --in-place --dry-run", true},
		"a file":             {"cache/k.fatbin", "thin env/k.fatbin --in-place", true},
		"a copy":             {"cache/k.fatbin", "thin env -o out", false},
		"links only inside":  {"env/twin.fatbin", "thin env --in-place", false},
		"nothing is changed": {"cache/k.fatbin", "thin env --in-place --exclude k.fatbin", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newImageRig(t)
			r.write("env/k.fatbin", r.fixture("family.fatbin"))
			r.link("env/k.fatbin", c.otherName)
			said := r.cuthin(0, c.line+" --arch 80").Stderr
			if c.noticed {
				r.saysLike(said, notice)
			} else {
				r.neverSays(said, notice)
			}
		})
	}
}

// pip writes the interpreter's absolute path into each script that it installs.
func TestCopyOfAnEnvironmentSaysThatItsScriptsRunTheOriginal(t *testing.T) {
	t.Parallel()
	const notice = `script|interpreter`
	for name, c := range map[string]struct {
		marker      string
		start       func(python string) string
		destination string
		noticed     bool
	}{
		"venv":        {"pyvenv.cfg", plainShebang, "-o out", true},
		"conda":       {"conda-meta/history", plainShebang, "-o out", true},
		"each":        {"pyvenv.cfg", plainShebang, "--each -o out", true},
		"a long path": {"pyvenv.cfg", shellShebang, "-o out", true},
		"in place":    {"pyvenv.cfg", plainShebang, "--in-place", false},
		"relocatable": {"pyvenv.cfg", func(string) string { return "#!/usr/bin/env python\n" }, "-o out", false},
	} {
		t.Run(name, func(t *testing.T) {
			r := newImageRig(t)
			packFolder(r, "env", fileSet{
				c.marker:       {Data: "home = /usr/bin\n"},
				"bin/python":   {LinksTo: "/usr/bin/python3"},
				"bin/serve":    {Data: c.start(r.path("env/bin/python")) + "import sys\n", Executable: true},
				"lib/k.fatbin": {Data: r.fixture("family.fatbin")},
			})
			said := r.cuthin(0, "thin env --arch 80 "+c.destination).Stderr
			if c.noticed {
				r.saysLike(said, notice)
			} else {
				r.neverSays(said, notice)
			}
		})
	}
}

func plainShebang(python string) string { return "#!" + python + "\n" }

// shellShebang is what pip writes if the path is long or has a space.
func shellShebang(python string) string {
	return "#!/bin/sh\n'''exec' \"" + python + "\" \"$0\" \"$@\"\n' '''\n"
}
