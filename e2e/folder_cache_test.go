//go:build unix

package e2e

import (
	"os"
	"testing"
)

func TestFolderSparesCaches(t *testing.T) {
	t.Parallel()
	r := newFolderRig(t)
	const tag = "Signature: 8a477f597d28d172789f06886806bc55\n"
	fat, thinned := r.fixture("libsample.so"), r.thinAlone("libsample.so", "90")
	caches := map[string]string{
		"tagged": "CACHEDIR.TAG", "uv": "archive-v0/x", "pip": "http-v2/x", ".cache/pip": "wheels/x",
		"conda/pkgs": "urls", "elsewhere/a-1-0": "info/repodata_record.json",
		".m2/repository": "org/x", ".nuget/packages": "x/y", "go/pkg/mod": "cache/download/x",
	}
	others := map[string]string{"venv": "pyvenv.cfg", "pixi": "conda-meta/history"}
	r.write("t/pkgs/lib.so", fat)
	r.write("t/pkgs/CACHEDIR.TAG", "no signature")
	for folder, marker := range caches {
		r.write("t/"+folder+"/"+marker, tag)
		r.link("t/pkgs/lib.so", "t/"+folder+"/lib.so")
	}
	for folder, marker := range others {
		r.write("t/"+folder+"/"+marker, "")
		r.write("t/"+folder+"/CACHEDIR.TAG", tag)
		r.link("t/pkgs/lib.so", "t/"+folder+"/lib.so")
	}
	for _, run := range []struct{ flags, root, notice string }{{"-o copy", "copy/", ": copied as it is"}, {"--in-place", "t/", ": left alone"}} {
		said := r.cuthin(0, "thin t -v --arch 90 "+run.flags).Stderr
		for folder := range caches {
			r.says(said, "t/"+folder+run.notice)
			r.equal("whether "+run.root+folder+" is whole", r.read(run.root+folder+"/lib.so") == fat, true)
		}
		for _, folder := range []string{"venv", "pixi", "pkgs"} {
			r.equal("whether "+run.root+folder+" is thinned", r.read(run.root+folder+"/lib.so") == thinned, true)
		}
	}

	r.must(os.Symlink("../uv/lib.so", r.path("t/venv/linked.so")))
	r.says(r.cuthin(1, "thin t/venv/linked.so --arch 90 --in-place").Stderr, "is a link into", "uv's cache")
	r.equal("whether the cache is whole", r.read("t/uv/lib.so") == fat, true)

	delete(caches, "tagged")
	for folder := range caches {
		r.write("t/"+folder+"/below/CACHEDIR.TAG", tag)
		r.write("t/"+folder+"/below/lib.so", fat)
		for _, named := range []string{"", "/lib.so", "/below"} {
			r.says(r.cuthin(1, "thin t/"+folder+named+" --arch 90 --in-place").Stderr, "every later install")
		}
		r.equal("whether "+folder+" is whole", r.read("t/"+folder+"/lib.so") == fat && r.read("t/"+folder+"/below/lib.so") == fat, true)
	}
	r.says(r.cuthin(0, "thin t/tagged --arch 90 --in-place").Stderr, "warning:", "CACHEDIR.TAG")
}
