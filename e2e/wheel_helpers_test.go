package e2e

import (
	"archive/zip"
	"encoding/json"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// wheelPack packs files, by path, into a wheel with Python's own tool. stem is like "demo-1.0".
func wheelPack(t testing.TB, stem, platform string, files map[string][]byte) string {
	t.Helper()
	tree := t.TempDir()
	name, version, _ := strings.Cut(stem, "-")
	testkit.WriteFile(t, filepath.Join(tree, stem+".dist-info", "METADATA"), "Metadata-Version: 2.1\nName: "+name+"\nVersion: "+version+"\n")
	testkit.WriteFile(t, filepath.Join(tree, stem+".dist-info", "WHEEL"), "Wheel-Version: 1.0\nRoot-Is-Purelib: false\nTag: py3-none-"+platform+"\n")
	for path, data := range files {
		file := testkit.WriteFile(t, filepath.Join(tree, path), data)
		if strings.Contains(path, ".so") || strings.Contains(path, "/scripts/") {
			if err := os.Chmod(file, 0o755); err != nil {
				t.Fatal(err)
			}
		}
	}
	return wheelPackTree(t, tree)
}

func wheelPackTree(t testing.TB, tree string) string {
	t.Helper()
	dir := t.TempDir()
	testkit.Run(t, "", testkit.PyTool(t, "wheel"), "pack", tree, "-d", dir)
	made, _ := filepath.Glob(filepath.Join(dir, "*.whl"))
	return made[0]
}

// wheelUnpack has Python's own tool check a wheel against its RECORD, and returns the folder that it fills.
func wheelUnpack(t testing.TB, path string) string {
	t.Helper()
	dir := t.TempDir()
	testkit.Run(t, "", testkit.PyTool(t, "wheel"), "unpack", path, "-d", dir)
	made, _ := filepath.Glob(filepath.Join(dir, "*"))
	return made[0]
}

func wheelFixture(t testing.TB, name string) []byte {
	t.Helper()
	return testkit.ReadFile(t, testkit.Path(t, "testdata", "bin", name))
}

func wheelMember(t testing.TB, path, member string) string {
	t.Helper()
	archive, err := zip.OpenReader(path)
	if err != nil {
		t.Fatal(err)
	}
	defer archive.Close()
	data, err := fs.ReadFile(archive, member)
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

var wheelCubin = regexp.MustCompile(`(sm_\w+)\.cubin`)

// wheelCubins returns the architectures that cuobjdump finds in a file.
func wheelCubins(t testing.TB, path string) string {
	t.Helper()
	var archs []string
	for _, m := range wheelCubin.FindAllStringSubmatch(testkit.Try(t, "", nil, testkit.CUDATool(t, "cuobjdump"), "-lelf", path).Stdout, -1) {
		archs = append(archs, m[1])
	}
	slices.Sort(archs)
	return strings.Join(slices.Compact(archs), " ")
}

// A wheelResult is what cuthin wheel --json prints, and its notices.
type wheelResult struct {
	InputSize int64 `json:"input_size"`
	Wheels    []struct {
		GPU, Input, Output, Project, Version, SHA256, Index string
		Size                                                int64
		Thinned                                             []string
	}
	Plain, Fat   []struct{ Output string }
	VariantLists []string `json:"variant_lists"`
	Index        string
	notices      string
}

// wheelThin runs cuthin wheel into a new folder.
func wheelThin(t testing.TB, env []string, input string, args ...string) (result wheelResult) {
	t.Helper()
	r := testkit.Try(t, "", env, testkit.Cuthin(t), append([]string{"wheel", "--json", "-o", t.TempDir(), input}, args...)...)
	if err := json.Unmarshal([]byte(r.Stdout), &result); r.Code != 0 || err != nil {
		t.Fatalf("cuthin wheel %q: exit %d, %v\n%s", args, r.Code, err, r.Stderr)
	}
	result.notices = r.Stderr
	return result
}

// wheelValidate checks a PEP 825 file against the draft's schema, with Python's validator.
// That leaves out the providers of PEP 850, which uv judges in wheel_uv_test.go.
func wheelValidate(t testing.TB, path string) {
	t.Helper()
	testkit.Run(t, "", testkit.PyTool(t, "python"), "-c", `
import json, sys, jsonschema
variants, schema = (json.load(open(path)) for path in sys.argv[1:])
del variants["providers"]
jsonschema.validate(variants, schema)`,
		path, testkit.Path(t, "testdata", "wheel", "pep825-variant-schema-0.1.1.json"))
}

// wheelServe serves a folder on loopback.
func wheelServe(t testing.TB, dir string) string {
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	t.Cleanup(server.Close)
	return server.URL
}

// A wheelEnv is an empty virtual environment, and the installer that fills it: pip or uv.
type wheelEnv struct {
	testing.TB
	dir, installer string
}

func newWheelEnv(t testing.TB, installer string) wheelEnv {
	t.Helper()
	e := wheelEnv{t, t.TempDir(), installer}
	testkit.Run(t, "", testkit.PyTool(t, "python"), "-m", "venv", "--without-pip", e.dir)
	return e
}

func (e wheelEnv) python() string { return filepath.Join(e.dir, "bin", "python") }

// pip runs the installer, which sees no configuration of this machine's and so asks no index but the one named.
func (e wheelEnv) pip(verb string, args ...string) {
	e.Helper()
	command := []string{"pip", verb, "--no-config", "--no-cache", "--python", e.python()}
	if e.installer == "pip" {
		command = []string{"--isolated", "--no-cache-dir", "--disable-pip-version-check", "--python", e.python(), verb}
		command = append(command, map[string]string{"install": "--no-compile", "uninstall": "--yes"}[verb])
	}
	clean := []string{"-i", "PIP_CONFIG_FILE=" + os.DevNull, "HOME=" + e.TempDir(), testkit.PyTool(e, e.installer)}
	testkit.Run(e, "", testkit.Tool(e, "env"), slices.Concat(clean, command, args)...)
}

// run runs Python code and returns what it prints.
func (e wheelEnv) run(code string, env ...string) string {
	e.Helper()
	r := testkit.Try(e, e.dir, env, e.python(), "-B", "-c", code)
	if r.Code != 0 {
		e.Fatalf("python: %s", r.Stderr)
	}
	return strings.TrimSpace(r.Stdout)
}

func (e wheelEnv) site() string {
	sites, _ := filepath.Glob(filepath.Join(e.dir, "lib", "*", "site-packages"))
	return sites[0]
}

// installed returns the files in site-packages.
func (e wheelEnv) installed() []string {
	files, _ := filepath.Glob(filepath.Join(e.dir, "lib", "*", "site-packages", "*"))
	return files
}

// wheelInstallEveryWay has pip and uv install the first wheel of result, from
// its file and from its index, and uninstall it again. check looks at each installation.
func wheelInstallEveryWay(t *testing.T, result wheelResult, flags []string, check func(wheelEnv)) {
	w := result.Wheels[0]
	projects := []string{w.Project}
	if len(result.Plain) > 0 {
		projects = append(projects, strings.TrimSuffix(w.Project, "-gpu"))
	}
	for _, installer := range []string{"pip", "uv"} {
		for from, args := range map[string][]string{
			"file":  {"--no-index", "--find-links", filepath.Dir(w.Output), w.Output},
			"index": {"--index-url", wheelServe(t, w.Index), w.Project},
		} {
			t.Run(installer+" from the "+from, func(t *testing.T) {
				t.Parallel()
				e := newWheelEnv(t, installer)
				e.pip("install", slices.Concat(flags, args)...)
				check(e)
				e.pip("uninstall", projects...)
				if left := e.installed(); len(left) > 0 {
					t.Errorf("uninstalling left %q", left)
				}
			})
		}
	}
}

func wheelWant(t testing.TB, what, got string, wants ...string) {
	t.Helper()
	for _, want := range wants {
		if !strings.Contains(got, want) {
			t.Errorf("%s lacks %q:\n%s", what, want, got)
		}
	}
}
