package manifest

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestCloneModuleHasARelativePath(t *testing.T) {
	clone := testkit.Path(t)
	for dir, want := range map[string]string{
		filepath.Join(clone, "a", "b"): "../..",
		filepath.Join(clone, "a"):      "..",
		filepath.Dir(clone):            "./" + filepath.Base(clone),
	} {
		files, err := CloneModule("blur", dir, clone)
		if err != nil || !strings.Contains(strings.ReplaceAll(string(files["go.mod"]), `"`, ""), " => "+want+"\n") {
			t.Errorf("from %s: %v\n%s", dir, err, files["go.mod"])
		}
	}
}

func TestVersionModuleWithoutItsSource(t *testing.T) {
	files, err := VersionModule("blur", "v1.2.3", "", t.TempDir())
	if err != nil || !strings.Contains(string(files["go.mod"]), ownModule+" v1.2.3") || files["go.sum"] != nil {
		t.Errorf("%v\n%s", err, files)
	}
}
