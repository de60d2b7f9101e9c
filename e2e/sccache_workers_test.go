package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// workersConfig is the configuration of an sccache client that has a scheduler.
func workersConfig(t *testing.T, scheduler, token string) string {
	return fmt.Sprintf(`[dist]
		scheduler_url = %q
		cache_dir = %q
		auth = {type = "token", token = %q}`, scheduler, t.TempDir(), token)
}

func TestBuildSaysWhenNoWorkerAnswers(t *testing.T) {
	t.Parallel()
	down := httptest.NewServer(http.NotFoundHandler())
	defer down.Close()
	host := strings.TrimPrefix(down.URL, "http://")
	for name, c := range map[string]struct{ config, want string }{
		"a scheduler that is down": {workersConfig(t, "http://user:secret@"+host, "token"), "scheduler at " + host + " cannot be used"},
		"no scheduler":             {},
	} {
		t.Run(name, func(t *testing.T) {
			p := newSccacheProject(t, c.config, map[string]string{"a.c": "int tiny_a;\n", "b.c": "int tiny_b;\n"})
			p.edit("cuthin.toml", "*.{cu,cpp,c}", "*.c")
			r := p.try("build")
			notices := strings.Count(r.Stderr, "scheduler")
			if r.Code != 0 || !strings.Contains(r.Stderr, c.want) || notices != min(len(c.want), 1) || strings.Contains(r.Stderr, "secret") {
				t.Errorf("want %q once, got %+v", c.want, r)
			}
			if r := p.try("build"); strings.Contains(r.Stderr, "scheduler") {
				t.Errorf("with nothing to compile: %+v", r)
			}
		})
	}
}
