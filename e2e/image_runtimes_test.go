//go:build corpus && linux

package e2e

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// These tests load and unpack cuthin's archives with real runtimes. They start no container.

// A runtimeCase is an archive, the name of the image in it, and whether that is in Docker's format.
type runtimeCase struct {
	file, name string
	isDocker   bool
}

// runtimeCases writes an archive of each kind. Each holds a.so, and the last has it for two platforms.
func (r imageRig) runtimeCases() (cases []runtimeCase) {
	if os.Geteuid() != 0 {
		testkit.Missing(r, "root, to unpack an image")
	}
	layers := r.twoLayers()
	r.write("old.tar", oldSave(r.T, layers))
	oci, docker, both := r.layout("oci"), r.layout("health"), r.layout("both")
	oci.tag(oci.image("amd64", "gzip", layers...))
	docker.tag(docker.dockerImage("amd64", layers...))
	// The other platform comes first, and its library is not this one's.
	other := both.image("s390x", "gzip", tarOf(r, tarFile("a.so", "another platform's")))
	both.tag(both.put(ociIndex, jsonOf(imageDocument{SchemaVersion: 2, MediaType: ociIndex, Manifests: []descriptor{other, both.image("amd64", "gzip", layers...)}})))
	for i, input := range []string{"oci", "oci --layer-compression zstd", "health", "old.tar", "old.tar --layer-compression zstd", "both"} {
		c := runtimeCase{fmt.Sprintf("%d.tar", i), fmt.Sprintf("localhost:1/serve:%d", i), input == "health"}
		r.thin(input + " --arch 90 -o docker-archive:" + c.file + ":" + c.name)
		cases = append(cases, c)
	}
	return cases
}

func (r imageRig) holdsThinLibrary(what, folder string) {
	r.Helper()
	if string(testkit.ReadFile(r, filepath.Join(folder, "a.so"))) != r.thinAlone("libsample.so", "90") {
		r.Errorf("%s unpacked to another library", what)
	}
}

func TestPodmanLoadsArchives(t *testing.T) {
	r := newImageRig(t)
	// podman refuses a long path for its running state.
	state, err := os.MkdirTemp("", "podman")
	r.must(err)
	defer os.RemoveAll(state)
	podman := func(line string) string {
		const places = "--root %s/root --runroot %[1]s/run --tmpdir %[1]s/tmp --network-config-dir %[1]s/net --storage-driver vfs --events-backend none "
		return strings.TrimSpace(r.run("podman", fmt.Sprintf(places, state)+line))
	}
	for _, c := range r.runtimeCases() {
		podman("load -i " + c.file)
		r.holdsThinLibrary(c.file, podman("image mount "+c.name))
		podman("image unmount " + c.name)
		if c.isDocker {
			r.says(podman("image inspect "+c.name), "/healthy")
		}
		podman("rmi --all")
	}
}

func TestContainerdImportsArchives(t *testing.T) {
	r := newImageRig(t)
	cases := r.runtimeCases()
	r.write("containerd.toml", fmt.Sprintf(`version = 2
root = "%s/root"
state = "%[1]s/state"
disabled_plugins = ["io.containerd.grpc.v1.cri", "io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
grpc.address = "%[1]s/c.sock"
`, r.dir))
	daemon := exec.Command(testkit.Tool(t, "containerd"), "--config", r.path("containerd.toml"))
	log, err := daemon.StderrPipe()
	r.must(err)
	r.must(daemon.Start())
	defer daemon.Wait()
	defer daemon.Process.Kill()
	for lines := bufio.NewScanner(log); !strings.Contains(lines.Text(), "successfully booted"); {
		if !lines.Scan() {
			t.Fatal("containerd did not start")
		}
	}
	go io.Copy(io.Discard, log)

	ctr := func(line string) { r.run("ctr", "--address "+r.path("c.sock")+" "+line) }
	for _, c := range cases {
		ctr("images import --snapshotter native " + c.file)
		// This snapshotter keeps each layer, with those below it, as a folder.
		found, _ := filepath.Glob(r.path("root/*.native/snapshots/*/a.so"))
		r.equal("unpacked copies of "+c.file, len(found), 1)
		r.holdsThinLibrary(c.file, filepath.Dir(found[0]))
		ctr("images remove --sync " + c.name)
	}
}

func TestApptainerBuildsFromArchives(t *testing.T) {
	r := newImageRig(t)
	apptainer := testkit.Corpus(t, "apptainer")
	build := func(line string) {
		result := r.try(apptainer, "build --force "+line, "PATH="+filepath.Dir(apptainer)+":"+os.Getenv("PATH"),
			"APPTAINER_CACHEDIR="+r.path("cache"), "APPTAINER_CONFIGDIR="+r.path("config"), "APPTAINER_TMPDIR="+r.dir)
		if result.Code != 0 {
			t.Fatalf("apptainer build %s: %s", line, result.Stderr)
		}
	}
	cases := r.runtimeCases()
	for i, c := range cases {
		for _, form := range []string{"oci-archive:", "docker-archive:"} {
			if form == "docker-archive:" && i == len(cases)-1 {
				continue // that reader takes only a file with one image
			}
			build("--sandbox tree " + form + c.file)
			r.holdsThinLibrary(form+c.file, r.path("tree"))
			r.must(os.RemoveAll(r.path("tree")))
		}
	}
	build("serve.sif oci-archive:" + cases[0].file)
}
