package e2e

import (
	"encoding/json"
	"maps"
	"net"
	"os"
	"os/exec"
	"strconv"
	"testing"
	"time"

	"github.com/cuthin/cuthin/internal/testkit"
)

func freeLoopbackPort(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
}

// startRedis starts an empty server for the length of the test, and returns its URL.
func startRedis(t testing.TB) string {
	port := freeLoopbackPort(t)
	server := exec.Command(testkit.Tool(t, "redis-server"), "--bind", "127.0.0.1", "--port", port, "--save", "", "--dir", t.TempDir())
	if err := server.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		server.Process.Kill()
		server.Wait()
	})
	waitForPort(t, "127.0.0.1:"+port)
	return "redis://127.0.0.1:" + port
}

func waitForPort(t testing.TB, address string) {
	for range 600 {
		connection, err := net.Dial("tcp", address)
		if err == nil {
			connection.Close()
			return
		}
		time.Sleep(50 * time.Millisecond)
	}
	t.Fatalf("no server started at %s", address)
}

type sccacheCounts struct{ Counts map[string]int }

type sccacheStats struct {
	Hits         sccacheCounts `json:"cache_hits"`
	Misses       sccacheCounts `json:"cache_misses"`
	Compilations int           `json:"compilations"`
	// Drivers counts the runs of nvcc itself, which only hand its stages to the cache.
	Drivers      int `json:"non_cacheable_compilations"`
	NotCacheable int `json:"requests_not_cacheable"`

	ByWorker     map[string]int `json:"dist_compiles"`
	WorkerErrors int            `json:"dist_errors"`
}

// newSccacheProject adds files to the tiny project, and gives it an sccache server of its own with an empty cache.
func newSccacheProject(t *testing.T, config string, more map[string]string) *buildProject {
	sccache := testkit.Sccache(t)
	files := buildTiny("launcher = '"+sccache+"'", "")
	maps.Copy(files, more)
	p := newBuildProject(t, files)
	p.write("sccache.conf", config)
	p.env = []string{
		"SCCACHE_SERVER_PORT=" + freeLoopbackPort(t), "SCCACHE_IDLE_TIMEOUT=120",
		"SCCACHE_CONF=" + p.path("sccache.conf"), "SCCACHE_DIR=" + t.TempDir(),
	}
	t.Cleanup(func() {
		stop := exec.Command(sccache, "--stop-server")
		stop.Env = append(os.Environ(), p.env...)
		stop.Run()
	})
	return p
}

func sccacheStatsOf(p *buildProject) sccacheStats {
	var report struct{ Stats sccacheStats }
	r := testkit.Try(p, p.dir, p.env, testkit.Sccache(p), "--show-stats", "--stats-format", "json")
	if err := json.Unmarshal([]byte(r.Stdout), &report); err != nil {
		p.Fatalf("%v: %+v", err, r)
	}
	return report.Stats
}

// buildThroughRedis builds a fresh checkout as another machine would: in a folder
// of its own, with its own sccache server, and with nothing but Redis in common.
func buildThroughRedis(t *testing.T, redis string) (*buildProject, sccacheStats) {
	p := newSccacheProject(t, "", map[string]string{
		"a.cpp":       "#include <a.h>\nextern \"C\" int tiny_host() { return A; }\n",
		"include/a.h": "#define A 1\n",
		"tiny.cu":     "#include <a.h>\n__global__ void kernel() {}\nextern \"C\" int tiny_run() { kernel<<<1, 1>>>(); return 4 + A; }\n",
	})
	p.write("cuthin.toml", p.read("cuthin.toml")+"include_dirs = 'include'")
	p.env = append(p.env, "SCCACHE_REDIS_ENDPOINT="+redis)
	p.build()
	return p, sccacheStatsOf(p)
}

func TestSecondCheckoutCompilesNothingThroughRedis(t *testing.T) {
	t.Parallel()
	redis := startRedis(t)
	first, cold := buildThroughRedis(t, redis)
	if len(cold.Hits.Counts) > 0 || cold.Compilations < cold.Drivers+2 {
		t.Errorf("the first checkout: %+v", cold)
	}
	second, warm := buildThroughRedis(t, redis)
	if len(warm.Hits.Counts) == 0 || len(warm.Misses.Counts) > 0 || warm.Compilations > warm.Drivers || warm.NotCacheable > 0 {
		t.Errorf("the second checkout: %+v", warm)
	}
	second.equal("the same library", second.read("dist/fat/libtiny.so") == first.read("dist/fat/libtiny.so"), true)
	second.equal("it runs", second.call("dist/fat/libtiny.so", "tiny_run", "tiny_host"), "5\n1\n")

	second.equal("left to do", second.build(), []string(nil))

	second.write("include/a.h", "#define A 2\n")
	second.build()
	second.equal("after its own header changed", second.call("dist/fat/libtiny.so", "tiny_run", "tiny_host"), "6\n2\n")
}
