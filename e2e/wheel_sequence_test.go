package e2e

import (
	"crypto/sha256"
	"encoding/json"
	"flag"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

var (
	installerSteps = flag.Int("installer-steps", 0, "how many random steps pip and uv each take; by default, only a few")
	installerSeed  = flag.Uint64("installer-seed", 1, "the seed of those steps")
)

// A sequenceIndex is a folder with three releases of demo: 0.9 as a fat wheel, and 1.0 and 2.0 in the name style.
type sequenceIndex struct {
	dir string
	// serves has the GPUs that a library runs on, by its hash.
	serves map[string][]string
}

var sequenceGPUs = []string{"75", "80", "86", "90"}

func newSequenceIndex(t *testing.T) sequenceIndex {
	index := sequenceIndex{t.TempDir(), map[string][]string{}}
	note := func(wheel string, gpus ...string) {
		index.serves[fmt.Sprintf("%x", sha256.Sum256([]byte(wheelMember(t, wheel, "demo/libsample.so"))))] = gpus
	}
	for version, arch := range map[string]string{"0.9": "", "1.0": "80,90", "2.0": "80,86,90"} {
		fat := wheelPack(t, "demo-"+version, "linux_x86_64", map[string][]byte{
			"demo/__init__.py":                  []byte("from . import core\nVERSIONS = ['" + version + "', core.VERSION]\n"),
			"demo/core.py":                      []byte("VERSION = '" + version + "'\n"),
			"demo/only_in_" + version + ".json": nil,
			"demo/libsample.so":                 wheelFixture(t, "libsample.so"),
		})
		note(fat, sequenceGPUs...)
		if arch == "" {
			testkit.WriteFile(t, filepath.Join(index.dir, filepath.Base(fat)), testkit.ReadFile(t, fat))
			continue
		}
		for _, w := range wheelThin(t, nil, fat, "--arch", arch, "--style", "name", "-o", index.dir).Wheels {
			note(w.Output, map[string][]string{"sm_80": {"80", "86"}, "sm_86": {"86"}, "sm_90": {"90"}}[w.GPU]...)
		}
	}
	return index
}

// A sequenceState is what the installer has on record, and what an import gives.
type sequenceState struct {
	Installed map[string]string
	Error     string
	Versions  []string
	Library   string
}

const sequenceProbe = `import glob, hashlib, json, os, sysconfig
folders = glob.glob("*.dist-info", root_dir=sysconfig.get_path("purelib"))
state = {"Installed": dict(folder.removesuffix(".dist-info").split("-") for folder in folders)}
try:
    import demo
    state["Versions"] = demo.VERSIONS
    state["Library"] = hashlib.sha256(open(os.path.join(demo.__path__[0], "libsample.so"), "rb").read()).hexdigest()
except Exception as error:
    state["Error"] = repr(error) if not isinstance(error, ImportError) else str(error)
print(json.dumps(state))`

// A sequence is one user's environment, over time.
type sequence struct {
	wheelEnv
	index sequenceIndex
	gpu   string
	state sequenceState
}

func (s *sequence) look() {
	s.state = sequenceState{}
	if err := json.Unmarshal([]byte(s.run(sequenceProbe, "CUTHIN_ARCH="+s.gpu)), &s.state); err != nil {
		s.Fatal(err)
	}
}

// do takes a step, which is an installer's command or a move to another GPU.
func (s *sequence) do(step string) {
	s.Logf("on sm_%s with %v: %s", s.gpu, s.state.Installed, step)
	switch words := strings.Fields(step); words[0] {
	case "move":
		s.gpu = words[1]
	case "install":
		s.pip("install", append([]string{"--no-index", "--find-links", s.index.dir}, words[1:]...)...)
	default:
		s.pip(words[0], words[1:]...)
	}
	s.look()
}

// check requires the right code, at once or after one piece of advice. A user who ignores advice is left as they are.
func (s *sequence) check(heeds bool) {
	wanted := s.state.Installed["demo"]
	if s.state.Error != "" {
		hasAdvice := strings.Contains(s.state.Error, "pip install")
		if wanted == "" && !hasAdvice || hasAdvice && !heeds {
			return
		}
		s.Log("following: ", s.state.Error)
		s.follow(s.state.Error, s.index.dir)
		s.look()
		if wanted == "" {
			wanted = s.state.Installed["demo"]
		}
	}
	if wanted == "" { // only demo was uninstalled
		gpuVersion := s.state.Installed["demo_gpu"]
		wanted = gpuVersion[:max(strings.LastIndex(gpuVersion, "."), 0)]
	}
	if !slices.Equal(s.state.Versions, []string{wanted, wanted}) || !slices.Contains(s.index.serves[s.state.Library], s.gpu) {
		s.Fatalf("want the code of %s for sm_%s, and got %+v, which serves %v", wanted, s.gpu, s.state, s.index.serves[s.state.Library])
	}
}

func (s *sequence) randomStep(random *rand.Rand) string {
	oneOf := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	extra := oneOf("[sm80]", "[sm86]", "[sm90]", "[fat]")
	// The code of 0.9 lies where that of demo-gpu did, and goes with it. Nothing of cuthin's is then left to advise.
	removal := oneOf("demo", "demo-gpu", "demo demo-gpu")
	if s.state.Installed["demo"] == "0.9" {
		removal = oneOf("demo", "demo demo-gpu")
	}
	return oneOf(
		"install demo"+oneOf("", extra),
		"install -U demo"+oneOf("", extra),
		"install demo"+extra+oneOf("==1.0", "==2.0"),
		"install demo"+oneOf("==0.9", "==1.0", "==2.0"),
		"install demo==0.9",
		"uninstall "+removal,
		"move "+oneOf(sequenceGPUs...),
	)
}

func TestInstallersNeverLeaveOtherCodeInSilence(t *testing.T) {
	t.Parallel()
	index := newSequenceIndex(t)
	for installer, steps := range map[string]int{"pip": 2, "uv": 25} {
		t.Run(installer, func(t *testing.T) {
			t.Parallel()
			s := &sequence{wheelEnv: newWheelEnv(t, installer), index: index, gpu: "90"}
			// These go wrong with other designs, so every run takes them.
			for _, step := range []string{"install demo==0.9", "install -U demo[sm90]==1.0", "install -U demo", "install demo==0.9", "install -U demo[sm90]"} {
				s.do(step)
				s.check(true)
			}
			random := rand.New(rand.NewPCG(*installerSeed, 0))
			for range max(steps, *installerSteps) {
				s.do(s.randomStep(random))
				s.check(random.IntN(3) > 0)
			}
		})
	}
}
