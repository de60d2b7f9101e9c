//go:build large

package e2e

import (
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cuthin/cuthin/internal/testkit"
)

// A workerPool is sccache's own scheduler and workers, on the loopback address.
// A worker runs what it is sent as root, so each pool has a secret of its own.
type workerPool struct {
	*testing.T
	scheduler, token string
}

func startScheduler(t *testing.T) *workerPool {
	address := "127.0.0.1:" + freeLoopbackPort(t)
	pool := &workerPool{T: t, scheduler: "http://" + address, token: rand.Text()}
	pool.start("scheduler", address, fmt.Sprintf(`public_addr = %q
		client_auth = {type = "token", token = %[2]q}
		server_auth = {type = "token", token = %[2]q}`, address, pool.token))
	return pool
}

// addWorker returns the new worker's address.
func (pool *workerPool) addWorker(bwrap string) string {
	address := "127.0.0.1:" + freeLoopbackPort(pool)
	pool.start("server", address, fmt.Sprintf(`public_addr = %q
		cache_dir = %q
		scheduler_url = %q
		scheduler_auth = {type = "token", token = %q}
		builder = {type = "overlay", build_dir = %q, bwrap_path = %q}`,
		address, pool.TempDir(), pool.scheduler, pool.token, pool.TempDir(), bwrap))
	return address
}

// start runs a scheduler or a worker for the length of the test.
func (pool *workerPool) start(role, address, config string) {
	dir := pool.TempDir()
	log, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		pool.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(testkit.SccacheDist(pool), role, "--config", testkit.WriteFile(pool, filepath.Join(dir, "config"), config))
	cmd.Env = append(cmd.Environ(), "SCCACHE_NO_DAEMON=1", "SCCACHE_LOG=warn")
	cmd.Stderr = log
	if err := cmd.Start(); err != nil {
		pool.Fatal(err)
	}
	pool.Cleanup(func() {
		cmd.Process.Kill()
		cmd.Wait()
		if pool.Failed() {
			pool.Logf("the %s at %s said:\n%s", role, address, testkit.ReadFile(pool, log.Name()))
		}
	})
	waitForPort(pool, address)
}

// checkout makes a project with an empty cache, whose sccache sees the given number of workers.
func (pool *workerPool) checkout(workers int, files map[string]string) *buildProject {
	p := newSccacheProject(pool.T, workersConfig(pool.T, pool.scheduler, pool.token), files)
	// The server counts as idle while it waits for a worker, and a first compile sends the whole compiler.
	p.env = append(p.env, "SCCACHE_IDLE_TIMEOUT=0")
	for range 120 {
		status := testkit.Try(pool, p.dir, p.env, testkit.Sccache(pool), "--dist-status").Stdout
		if strings.Contains(status, fmt.Sprintf(`"num_servers":%d,`, workers)) {
			return p
		}
		time.Sleep(time.Second)
	}
	pool.Fatalf("the scheduler never had %d workers", workers)
	return nil
}

// needWorkerSandbox returns the path of bubblewrap, if this machine allows what a worker does with it.
func needWorkerSandbox(t *testing.T) string {
	testkit.SccacheDist(t)
	bwrap := testkit.Tool(t, "bwrap")
	const try = `mkdir lower upper work root && mount -t overlay -o lowerdir=lower,upperdir=upper,workdir=work overlay root &&
		"$0" --unshare-all --ro-bind / / --proc /proc true`
	if r := testkit.Try(t, t.TempDir(), nil, "unshare", "--mount", "sh", "-c", try, bwrap); r.Code != 0 {
		testkit.Missing(t, "root's right to use overlayfs and bubblewrap: %s", r.Stderr)
	}
	return bwrap
}

func TestBuildThroughTwoWorkers(t *testing.T) {
	bwrap := needWorkerSandbox(t)
	files := map[string]string{"host.cpp": "extern \"C\" int tiny_host() { return 1; }\n"}
	files["second.cu"] = "__global__ void second(int *out) { *out = 2; }\n"
	pool := startScheduler(t)

	alone := pool.checkout(0, files)
	if r := alone.try("build"); r.Code != 0 || !strings.Contains(r.Stderr, "has no workers") {
		t.Fatalf("with no workers: %+v", r)
	}

	workers := []string{pool.addWorker(bwrap), pool.addWorker(bwrap)}
	p := pool.checkout(2, files)
	if r := p.try("build", "--jobs", "3"); r.Code != 0 || strings.Contains(r.Stderr, "sccache's") {
		t.Fatalf("with two workers: %+v", r)
	}
	stats := sccacheStatsOf(p)
	if stats.ByWorker[workers[0]] == 0 || stats.ByWorker[workers[1]] == 0 || stats.WorkerErrors > 0 {
		t.Errorf("both workers should have compiled, with no error: %+v", stats)
	}
	t.Logf("%+v", stats)
	p.equal("the same library", p.read("dist/fat/libtiny.so") == alone.read("dist/fat/libtiny.so"), true)
	p.equal("it runs", p.call("dist/fat/libtiny.so", "tiny_run", "tiny_host"), "5\n1\n")
}
