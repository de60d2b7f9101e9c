package wheel

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestPlainWheel(t *testing.T) {
	pack := func(python string, extras map[string][]string, paths ...string) *Wheel {
		var sources []Source
		for _, path := range paths {
			sources = append(sources, Source{Path: path, Content: deflateBytes(nil)})
		}
		w, err := Pack(Project{
			Name: "My.Pkg", Version: "1.0", RequiresPython: python, Requires: []string{"extra-tools"}, Extras: extras,
			Scripts: map[string]string{"go": "pkg:main"}, Licenses: []Document{{"LICENSE", "text"}}, Readme: Document{"README", "Requires-Dist: text\n"},
		}, AnyPython("linux_x86_64"), sources)
		if err != nil {
			t.Fatal(err)
		}
		return w
	}
	w, err := Plain([]*Wheel{
		pack(">=3.9", map[string][]string{"Web_Tools": {"a @ file:///a;b.whl", "b; os_name == 'nt' or os_name == 'java'"}},
			"pkg/__init__.py", "pkg/sub/__init__.py", "_fast.cpython-39-x86_64-linux-gnu.so", "pkg.libs/libz.so", "data/libk.so"),
		pack(">=3.12", nil, "pkg/__init__.py", "acme/tool.py", "acme/inner/__init__.abi3.so"),
	}, []string{"sm80"}, nil)
	if err != nil {
		t.Fatal(err)
	}
	var paths []string
	for _, f := range w.Files {
		paths = append(paths, strings.TrimPrefix(f.Name, "my_pkg-1.0.dist-info"))
	}
	wantPaths := []string{"_fast.py", "acme/inner.py", "my_pkg-stand-ins/acme/tool.py", "pkg.py", "my_pkg-stand-ins.pth", "/licenses/LICENSE", "/METADATA", "/WHEEL"}
	if diff := cmp.Diff(wantPaths, paths); diff != "" {
		t.Errorf("the files (-want +got):\n%s", diff)
	}
	const want = `Metadata-Version: 2.4
Name: My.Pkg
Version: 1.0
License-File: LICENSE
Description-Content-Type: text/plain
Provides-Extra: web-tools
Requires-Dist: a @ file:///a;b.whl ; extra == "web-tools"
Requires-Dist: b; (os_name == 'nt' or os_name == 'java') and extra == "web-tools"
Provides-Extra: sm80
Requires-Dist: my-pkg-gpu==1.0.80; extra == "sm80"

Requires-Dist: text
`
	if diff := cmp.Diff(want, string(w.metadata)); diff != "" {
		t.Errorf("METADATA (-want +got):\n%s", diff)
	}
}
