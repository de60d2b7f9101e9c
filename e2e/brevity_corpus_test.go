//go:build corpus

package e2e

import (
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestTheCorpusFitsOnAScreen(t *testing.T) {
	t.Parallel()
	corpus, _, _ := strings.Cut(testkit.Corpus(t, "libxgboost.so"), "/libxgboost/")
	for _, line := range []string{"thin --arch H100 --dry-run", "inspect", "inspect --arch H100", "check --arch H100"} {
		r := testkit.Try(t, corpus, nil, testkit.Cuthin(t), append(strings.Fields(line), ".")...)
		lines := strings.Count(r.Stdout+r.Stderr, "\n")
		t.Logf("%s: %d lines", line, lines)
		if r.Code != 0 || lines > 25 {
			t.Errorf("%s: exit %d, and %d lines:\n%s%s", line, r.Code, lines, r.Stdout, r.Stderr)
		}
	}
}
