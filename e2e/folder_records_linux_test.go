package e2e

import (
	"os"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// conda's record lists pip's RECORD, and both list the library. strace kills cuthin as it replaces each of the three.
func TestKilledBetweenRecordsAndRunAgain(t *testing.T) {
	t.Parallel()
	const conda, pip, library = "conda-meta/python-1-0.json", "python-1.dist-info/RECORD", "a/k.fatbin"
	const renames = "rename,renameat,renameat2"
	r := newImageRig(t)
	environment := func(contents string) fileSet {
		files := fileSet{library: {Data: contents}}
		return files.with(condaMetaOfPipListing(conda, files))
	}
	fat := environment(r.fixture("scale.fatbin"))
	want := environment(r.thinAlone("scale.fatbin", "80"))
	for folder, name := range map[string]string{"first": conda, "second": pip, "third": library} {
		packFolder(r, folder, fat)
		killed := testkit.Try(t, "", r.ownCache(), "strace", "-f", "-o", os.DevNull, "-P", r.path(folder+"/"+name),
			"-e", "trace="+renames, "-e", "inject="+renames+":error=EIO:signal=KILL",
			testkit.Cuthin(t), "thin", r.path(folder), "--arch", "80", "--in-place")
		r.equal("the end of the run that was killed at "+name, killed.Code, -1)
		r.equal("the file that it did not replace", r.read(folder+"/"+name), fat[name].Data)

		again := r.cuthin(0, "thin "+folder+" --arch 80 --in-place")
		r.equal("notices of the next run", again.Stderr, "architectures: sm_80\n")
		r.equal("the files after a kill at "+name, unpackFolder(r, folder), want)
	}
}

// A run without --outer-records leaves the RECORD behind, and a later one catches it up only with what cuthin itself did.
func TestALaterRunLaundersNoTampering(t *testing.T) {
	t.Parallel()
	const record = "site/a-1.dist-info/RECORD"
	r := newFolderRig(t)
	fat := r.fixture("scale.fatbin")
	for _, name := range []string{"before", "between", "honest"} {
		r.write("site/a/"+name+".fatbin", fat)
	}
	tampered := r.record("site", "a/before.fatbin", "a/between.fatbin")
	r.write(record, tampered+r.record("site", "a/honest.fatbin"))

	r.write("site/a/before.fatbin", r.fixture("shift.fatbin"))
	r.says(r.cuthin(0, "thin site/a --arch 80,90 --in-place").Stderr, "--outer-records")
	r.write("site/a/between.fatbin", r.thinAlone("shift.fatbin", "80,90"))
	for _, arch := range []string{"80,90", "80"} {
		r.cuthin(0, "thin site/a --in-place --outer-records --arch "+arch)
		r.equal("RECORD for "+arch, r.read(record), tampered+r.record("site", "a/honest.fatbin"))
	}
}
