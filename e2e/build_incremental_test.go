//go:build linux

package e2e

import (
	"io/fs"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestBuildIsIncremental(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "#KEYS")
	files["tiny.cu"] += "#ifdef __CUDA_ARCH__\n#include \"device only.h\"\n#endif\n"
	files["device only.h"] = "// nothing yet\n"
	files["a.cpp"], files["a.h"] = "#include \"a.h\"\nextern \"C\" int tiny_a() { return A; }\n", "#define A 1\n"
	files["b.c"] = "int tiny_b(void) { return 0; }\n"
	p := newBuildProject(t, files)
	p.build()
	step := func(what string, change func(), want ...string) {
		t.Helper()
		change()
		p.equal("after "+what, p.build(), want)
	}
	const link = "link libtiny.so"
	step("nothing", func() {})
	step("saving a header unchanged", func() { p.write("a.h", p.read("a.h")) })
	step("an edit that keeps the size and the time", func() {
		info, _ := os.Stat(p.path("a.h"))
		p.edit("a.h", "1", "2")
		os.Chtimes(p.path("a.h"), info.ModTime(), info.ModTime())
	}, "compile a.cpp", link)
	p.equal("the result", p.call("dist/fat/libtiny.so", "tiny_a"), "2\n")
	step("a comment that only the device pass reads", func() { p.edit("device only.h", "yet", "still") }, "compile tiny.cu")
	step("a flag for C", func() { p.edit("cuthin.toml", "#KEYS", "c_flags = '-O0'") }, "compile b.c", link)
	step("a header's removal", func() {
		p.edit("a.cpp", `#include "a.h"`, "#define A 3")
		os.Remove(p.path("a.h"))
	}, "compile a.cpp", link)
	step("a source's removal", func() { os.Remove(p.path("b.c")) }, link)
	step("a change of exports", func() { p.edit("cuthin.toml", "tiny_*", "tiny_a") }, link)
	step("damage to an object", func() { p.write("build/linux/tiny/objects/a.cpp.o", "half") }, "compile a.cpp")
	step("damage to the library", func() { p.write("dist/fat/libtiny.so", "half") })
	p.equal("the result", p.call("dist/fat/libtiny.so", "tiny_a"), "3\n")
	step("a change of toolkit", func() { p.cuda = testkit.CUDA(t, "13.1") }, "compile a.cpp", "compile tiny.cu", "device-link tiny", link, "mark tiny")
}

// processesIn returns the names of the programs that are working in a folder.
func processesIn(dir string) (names []string) {
	links, _ := filepath.Glob("/proc/[0-9]*/cwd")
	for _, link := range links {
		if cwd, _ := os.Readlink(link); cwd == dir {
			name, _ := os.ReadFile(filepath.Join(filepath.Dir(link), "comm"))
			names = append(names, strings.TrimSpace(string(name)))
		}
	}
	return names
}

func buildWaitFor(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("still waiting for %s", what)
		}
	}
}

func TestBuildStopsOnCtrlC(t *testing.T) {
	t.Parallel()
	files := buildTiny("", "")
	files["tiny.cu"] += "#include \"slow.h\"\n"
	p := newBuildProject(t, files)
	// The preprocessor, a grandchild of cuthin, blocks on this for ever.
	if err := syscall.Mkfifo(p.path("slow.h"), 0o666); err != nil {
		t.Fatal(err)
	}
	tmp := t.TempDir()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), testkit.Cuthin(t), "build")
	cmd.Dir, cmd.Stderr = p.dir, &stderr
	cmd.Env = slices.Concat(cmd.Environ(), p.environ(), []string{"TMPDIR=" + tmp})
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	buildWaitFor(t, "nvcc's first intermediate file", func() bool {
		found, _ := filepath.Glob(p.path("build/linux/tiny/objects/tiny.cu.o.*"))
		return len(found) > 0 && slices.Contains(processesIn(p.dir), "cc1plus")
	})
	cmd.Process.Signal(os.Interrupt)
	if cmd.Wait(); cmd.ProcessState.ExitCode() != 1 || !strings.Contains(stderr.String(), "interrupted") {
		t.Errorf("%v\n%s", cmd.ProcessState, &stderr)
	}
	buildWaitFor(t, "the compilers to end", func() bool { return len(processesIn(p.dir)) == 0 })
	for _, dir := range []string{p.path("build/linux/tiny/objects"), p.path("dist"), tmp} {
		filepath.WalkDir(dir, func(path string, _ fs.DirEntry, err error) error {
			if err == nil && path != dir {
				t.Errorf("%s was left behind", path)
			}
			return nil
		})
	}

	os.Remove(p.path("slow.h"))
	p.write("slow.h", "")
	p.build()
	p.equal("the next build's result", p.call("dist/fat/libtiny.so", "tiny_run"), "5\n")
}

func TestBuildsAtOnceTakeTurns(t *testing.T) {
	t.Parallel()
	p := newBuildProject(t, buildTiny("", ""))
	testkit.Cuthin(t)
	results := make([]testkit.Result, 3)
	var wg sync.WaitGroup
	for i := range results {
		wg.Go(func() { results[i] = p.try("build") })
	}
	wg.Wait()
	compiles := 0
	for _, r := range results {
		p.equal("exit code of "+r.Stderr, r.Code, 0)
		compiles += strings.Count(r.Stderr, "compile tiny.cu")
	}
	p.equal("compiles", compiles, 1)
	p.equal("the result", p.call("dist/fat/libtiny.so", "tiny_run"), "5\n")
}

func TestBuildHitsTheLaunchersCache(t *testing.T) {
	t.Parallel()
	for launcher, c := range map[string]struct{ stats, hits string }{
		"sccache": {"--show-stats", `Cache hits \((?:CUDA|C/C\+\+)\) +(\d+)`},
		"ccache":  {"--print-stats", `(?m)^(?:direct|preprocessed)_cache_hit\t(\d+)`},
	} {
		t.Run(launcher, func(t *testing.T) {
			t.Parallel()
			tool := testkit.Tool(t, launcher)
			files := buildTiny("launcher = '"+launcher+"'", "")
			files["a.cpp"], files["a.h"] = "#include \"a.h\"\n", ""
			p := newBuildProject(t, files)
			// A server of the test's own, with an empty configuration and cache.
			free, err := net.Listen("tcp", "127.0.0.1:0")
			if err != nil {
				t.Fatal(err)
			}
			free.Close()
			p.write("empty.conf", "")
			p.env = []string{"SCCACHE_SERVER_PORT=" + strconv.Itoa(free.Addr().(*net.TCPAddr).Port), "SCCACHE_IDLE_TIMEOUT=120",
				"SCCACHE_CONF=" + p.path("empty.conf"), "SCCACHE_DIR=" + t.TempDir(), "CCACHE_DIR=" + t.TempDir()}
			if launcher == "sccache" {
				defer testkit.Try(t, p.dir, p.env, tool, "--stop-server")
			}
			hits := func() (n int) {
				for _, m := range regexp.MustCompile(c.hits).FindAllStringSubmatch(testkit.Try(t, p.dir, p.env, tool, c.stats).Stdout, -1) {
					count, _ := strconv.Atoi(m[1])
					n += count
				}
				return n
			}

			p.build()
			first := p.read("dist/fat/libtiny.so")
			p.equal("hits of the first build", hits(), 0)
			os.RemoveAll(p.path("build"))
			os.RemoveAll(p.path("dist"))
			p.build()
			p.equal("hits of a second clean build", hits(), 2)
			p.equal("the same library", p.read("dist/fat/libtiny.so") == first, true)

			p.write("a.h", "// The depfile came from the cache too.\n")
			p.equal("after a header changed", slices.Contains(p.build(), "compile a.cpp"), true)
		})
	}
}
