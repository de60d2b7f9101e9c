//go:build large

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	gomodule "golang.org/x/mod/module"
	"golang.org/x/mod/zip"

	"github.com/cuthin/cuthin/internal/testkit"
)

// The program is installed by version, from a module proxy in a folder. That compiles all of it again.
func TestInitNamesTheInstalledVersion(t *testing.T) {
	t.Parallel()
	own := gomodule.Version{Path: "github.com/cuthin/cuthin", Version: "v0.99.0"}
	p := &buildProject{TB: t, dir: t.TempDir()}
	listed := "proxy/" + own.Path + "/@v/"
	p.write(listed+"list", own.Version+"\n")
	p.write(listed+own.Version+".info", `{"Version": "`+own.Version+`"}`)
	p.write(listed+own.Version+".mod", readPage(t, "go.mod"))
	var archive strings.Builder
	if err := zip.CreateFromDir(&archive, own, testkit.Path(t)); err != nil {
		t.Fatal(err)
	}
	p.write(listed+own.Version+".zip", archive.String())

	goTool := testkit.Tool(t, "go")
	downloaded := filepath.Join(strings.TrimSpace(p.run(goTool, "env", "GOMODCACHE")), "cache", "download")
	env := []string{
		"GOPROXY=file://" + p.path("proxy") + ",file://" + downloaded, "GOSUMDB=off", "GOWORK=off",
		"GOMODCACHE=" + p.path("modules"), "GOFLAGS=-modcacherw", "GOBIN=" + p.path("bin"),
	}
	run := func(dir, program string, args ...string) {
		t.Helper()
		if r := testkit.Try(t, dir, env, program, args...); r.Code != 0 {
			t.Fatalf("%s %q: %+v", program, args, r)
		}
	}
	run(p.dir, goTool, "install", own.String())
	run(p.dir, p.path("bin/cuthin"), "init", "kernels")
	mod := p.read("kernels/go.mod")
	if !strings.Contains(mod, own.Path+" "+own.Version) || strings.Contains(mod, "replace") {
		t.Errorf("go.mod:\n%s", mod)
	}
	// Go checks both sums of go.sum here, and may not change either file.
	if err := os.Rename(p.path("kernels"), p.path("moved")); err != nil {
		t.Fatal(err)
	}
	run(p.path("moved"), goTool, "list", "-deps", "-tags", "mage", "./magefiles", "github.com/magefile/mage")
}
