package e2e

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// What thin says of --deep must be what --deep does.
func TestDeepNoticesAreTrue(t *testing.T) {
	t.Parallel()
	scale := fixtureBin(t, "scale.fatbin")
	exported := fmt.Sprintf(".globl guest; .type guest, @object; guest: .incbin %q; .size guest, . - guest", scale)
	for name, c := range map[string]struct {
		data  string
		saves bool
	}{
		"a fatbin":            {fmt.Sprintf("guest: .incbin %q", scale), true},
		"an embedded library": {fmt.Sprintf("guest: .incbin %q", fixtureBin(t, "libsample.so")), false},
		"a run of fatbins":    {fmt.Sprintf("guest: .incbin %[1]q; .incbin %[1]q", scale), false},
		"an exported array":   {exported, false},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			testkit.WriteFile(t, filepath.Join(dir, "a.s"), ".section .rodata; .balign 16\n"+c.data+"\n.data; .quad guest\n")
			testkit.Run(t, dir, testkit.Tool(t, "gcc"), "-shared", "-Wl,-z,noexecstack", "a.s", "-o", "a.so")
			plain := mustCuthin(t, dir, "thin", "a.so", "--arch", "80", "-o", "plain.so")
			mustCuthin(t, dir, "thin", "a.so", "--arch", "80", "--deep", "-o", "deep.so")
			saved := fileSize(t, filepath.Join(dir, "plain.so")) - fileSize(t, filepath.Join(dir, "deep.so"))
			if saved > 0 != c.saves || strings.Contains(plain, "--deep would save") != c.saves {
				t.Errorf("--deep saved %d bytes, after:\n%s", saved, plain)
			}
		})
	}

	t.Run("what stays whole is not emptied", func(t *testing.T) {
		dir := t.TempDir()
		source := blob("guest", assembleFatbin(t, "12.9", "sm_90"), scale) + "int main(void) { return guest[0]; }"
		testkit.WriteFile(t, filepath.Join(dir, "host.c"), source)
		testkit.Run(t, dir, testkit.Tool(t, "gcc"), "host.c", "-o", "host")
		said := mustCuthin(t, dir, "thin", "host", "--arch", "80", "--deep", "-o", "out")
		if strings.Contains(said, "emptied") || !strings.Contains(said, "2 fatbin(s) stay whole") {
			t.Error(said)
		}
	})
}
