package e2e

import (
	"os"
	"regexp"
	"strings"
	"testing"
)

func TestPublishedFilesSearchOnlyTheFoldersAskedFor(t *testing.T) {
	t.Parallel()
	const foreign = "/build/machine/env/lib"
	const manifest = "arch = 80\n[[library]]\nname = 'a'\nsources = 'a.c'\nexports = '*'\n"
	// GNU ld stores the name of this function in the end of the run path.
	p := newBuildProject(t, map[string]string{"a.c": "int lib(void) { return 7; }", "more.rsp": "-rpath '/opt/c'"})
	runPath := regexp.MustCompile(`Library (?:runpath|rpath): \[(.*)\]`)
	for _, c := range []struct{ compiler, keys, want string }{
		{`exec g++ "$@" -Wl,-rpath,` + foreign, "", ""},
		{`LD_RUN_PATH=` + foreign + ` exec g++ "$@"`, "soname = 'liba.so.1'", ""},
		{`exec g++ -Wl,--disable-new-dtags,-rpath,` + foreign + ` "$@"`, "rpath = ['$ORIGIN/x', '/opt/a']", "$ORIGIN/x:/opt/a"},
		{
			`exec g++ "$@" -Wl,-rpath,` + foreign,
			"link_flags = ['-Wl,-rpath=/opt/a', '-Xlinker', '-rpath', '-Xlinker', '/opt/b', '-Wl,@more.rsp', '-L" + foreign + "']",
			"/opt/a:/opt/b:/opt/c",
		},
	} {
		p.write("cuthin.toml", manifest+c.keys)
		p.write("cxx", "#!/bin/sh\n"+c.compiler+"\n")
		os.Chmod(p.path("cxx"), 0o755)
		p.env = []string{"CXX=" + p.path("cxx")}
		r := p.try("install", "--arch", "80", "--prefix", "prefix")
		wheelWant(t, "the notices", r.Stderr, "will not look for libraries in "+foreign)
		for _, file := range []string{"dist/fat/liba.so", "dist/sm_80/liba.so", "prefix/lib/liba.so"} {
			got := ""
			if m := runPath.FindStringSubmatch(p.run("readelf", "-d", file)); m != nil {
				got = m[1]
			}
			p.equal(c.compiler+": the run path of "+file, got, c.want)
			p.equal(file+" names the folder", strings.Contains(p.read(file), "/build/machine"), false)
			p.equal("its function", p.call(file, "lib"), "7\n")
		}
	}
}

func TestAWheelOfACompilerThatAddsAFolder(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", "rdc = false\nrpath = '/opt/asked'\n[wheel]\nname = 'tiny'\nversion = '1'\npackage_dir = 'own'"))
	p.write("own/helper.c", "int helper(void) { return 7; }")
	p.run("gcc", "-shared", "own/helper.c", "-o", "own/libhelper.so", "-Wl,-rpath,/opt/mine:$ORIGIN/lib:/opt/asked")
	prebuilt := p.read("own/libhelper.so")
	p.env = []string{"LD_RUN_PATH=/build/machine"}
	result := wheelRelease(p)
	library := wheelMember(t, result.Wheels[0].Output, "tiny/libtiny.so")
	p.equal("the library names the folder", strings.Contains(library, "/build/machine"), false)
	wheelWant(t, "the notices", result.notices, "libhelper.so will not look for libraries in /opt/mine;")
	for _, w := range result.Wheels {
		p.write("packed.so", wheelMember(t, w.Output, "tiny/libhelper.so"))
		wheelWant(t, "the run path", p.run("readelf", "-d", "packed.so"), "[$ORIGIN/lib:/opt/asked]")
		p.equal("the packed file names the folder", strings.Contains(p.read("packed.so"), "/opt/mine"), false)
		p.equal("its function", p.call("./packed.so", "helper"), "7\n")
	}
	p.equal("the user's file is as it was", p.read("own/libhelper.so") == prebuilt, true)
}
