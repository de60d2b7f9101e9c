package templates_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/fatbin"
	"github.com/cuthin/cuthin/internal/testkit"
	"github.com/cuthin/cuthin/templates"
)

// guardOfBlur is that of the sm_90 wheel, of a release that also has one for sm_80 and a fat one.
func guardOfBlur() templates.Guard {
	ampere, hopper := loaderEntries("sm_80")[0], loaderEntries("sm_90")[0]
	return templates.Guard{Project: "blur", Version: "1.2", Style: "name", Own: "sm90", Lost: ampere.RunsOn, Wheels: []templates.LoaderVariant{
		{Path: "sm80", Arch: ampere.Arch, Serves: ampere.RunsOn},
		{Path: "sm90", Arch: hopper.Arch, Serves: hopper.RunsOn},
		{Path: "fat", Serves: func(gpu fatbin.Arch) bool { return ampere.RunsOn(gpu) || hopper.RunsOn(gpu) }},
	}}
}

func writeModule(t *testing.T, path string, module interface{ Python() ([]byte, error) }) []byte {
	t.Helper()
	text, err := module.Python()
	if err != nil {
		t.Fatal(err)
	}
	testkit.WriteFile(t, path, text)
	return text
}

// newGuardRig adds the module guard, and a stand-in for NVML, to a loader's rig.
func newGuardRig(t *testing.T) loaderRig {
	rig := newLoaderRig(t, loaderForBlur())
	testkit.Run(t, rig.dir, rig.cc, "-shared", "-fPIC", "-pthread", loaderSource(t, "nvml.c"), "-o", "libnvidia-ml.so.1")
	writeModule(t, filepath.Join(rig.dir, "guard.py"), guardOfBlur())
	return rig
}

func TestTheGuardAsksNVML(t *testing.T) {
	t.Parallel()
	rig := newGuardRig(t)
	const (
		stops    = `LoadError: this wheel of blur was thinned, and lacks kernels for sm_86 (from the NVIDIA driver). Run: pip install "blur[sm80]==1.2"`
		warns    = `RuntimeWarning: this wheel of blur was thinned, and lacks kernels for sm_86 (from the NVIDIA driver). Run: pip install "blur[fat]==1.2"`
		visible  = "CUDA_VISIBLE_DEVICES="
		byBus    = "CUDA_DEVICE_ORDER=PCI_BUS_ID|" + visible
		mixed    = "STANDIN_NVML=86 90|"
		onAmpere = "STANDIN_NVML=86|"
	)
	for env, want := range map[string]string{
		"":                                     "", // the driver is not loaded
		"STANDIN_NVML=":                        "",
		"STANDIN_NVML=90 90":                   "",
		"STANDIN_NVML=75":                      "", // the fat wheel never served it
		"STANDIN_NVML=86 86|" + visible + "1":  stops,
		"STANDIN_NVML=4 86|" + byBus + "0":     stops,
		onAmpere:                               stops,
		onAmpere + visible:                     "",
		onAmpere + visible + "-1":              "",
		onAmpere + visible + "1,0":             "",
		onAmpere + visible + "MIG-unknown":     stops,
		onAmpere + "CUTHIN_ARCH=90":            "",
		onAmpere + "CUTHIN_ARCH=fat":           "",
		"STANDIN_NVML=90|CUTHIN_ARCH=8.0":      "lacks kernels for sm_80 (from CUTHIN_ARCH)",
		"CUTHIN_ARCH=fast":                     "CUTHIN_ARCH=fast is not understood",
		mixed:                                  warns,
		mixed + visible + "1, 0":               warns,
		mixed + byBus + "0":                    stops,
		mixed + byBus + "1":                    "",
		mixed + byBus + "1,-1,0":               "",
		mixed + visible + "GPU-0":              stops,
		mixed + visible + "GPU-10f":            "",
		mixed + visible + "GPU-,GPU-0":         "",
		mixed + visible + "MIG-0":              stops,
		mixed + visible + "MIG-1":              "",
		mixed + visible + "MIG-GPU-00f/1/0":    stops,
		mixed + visible + "0|STANDIN_GPUS=90":  "", // CUDA counts from the fastest, and says which that is
		mixed + visible + "1|STANDIN_GPUS=86":  stops,
		mixed + visible + "0|STANDIN_STATUS=3": "RuntimeWarning: this wheel of blur was thinned, and lacks kernels for sm_86 (from the NVIDIA driver), which may be hidden",
	} {
		command := append([]string{"-u", "CUDA_VISIBLE_DEVICES", "-u", "CUDA_DEVICE_ORDER"}, strings.FieldsFunc(env, func(c rune) bool { return c == '|' })...)
		got := testkit.Try(t, rig.dir, rig.env(nil), testkit.Tool(t, "env"), append(command, rig.python, "-S", "-c", "import guard")...)
		fails := want != "" && !strings.Contains(want, "Warning")
		if !strings.Contains(got.Stderr, want) || (got.Stderr == "") != (want == "") || (got.Code != 0) != fails {
			t.Errorf("with %q: got %+v, want %q", env, got, want)
		}
	}
}

func TestNeitherGuardNorLoaderGetsInTheWayOfFork(t *testing.T) {
	t.Parallel()
	rig := newGuardRig(t)
	testkit.WriteFile(t, filepath.Join(rig.dir, "sm_90", "libblur.so"), "")
	const script = `import guard, blur_loader, os
print(blur_loader.choose().parent.name, len(os.listdir("/proc/self/task")), "libcuda" in open("/proc/self/maps").read())`
	env := rig.env([]string{"STANDIN_NVML=90", "CUDA_VISIBLE_DEVICES=0"})
	for start, want := range map[string]string{
		"": "sm_90 1 False\n",
		// A frozen program cannot start a Python, so it asks NVML itself, once for each module.
		"import sys; sys.frozen = True\n": "sm_90 3 False\n",
	} {
		if got := testkit.Try(t, rig.dir, env, rig.python, "-S", "-c", start+script); got.Stdout != want {
			t.Errorf("after %q: got %+v, want the variant, the threads and whether CUDA is loaded to be %s", start, got, want)
		}
	}
}

func TestTheGuardFindsNVMLOnWindows(t *testing.T) {
	t.Parallel()
	rig := newGuardRig(t)
	const script = `import ctypes, os
nvml = ctypes.CDLL("libnvidia-ml.so.1")
def only_the_old_place(path):
    if path != r"D:\Programs\NVIDIA Corporation\NVSMI\nvml.dll":
        print(path)
        raise OSError
    return nvml
os.name, ctypes.CDLL = "nt", only_the_old_place
del os.fork
import guard`
	got := testkit.Try(t, rig.dir, rig.env([]string{"STANDIN_NVML=80", "CUDA_VISIBLE_DEVICES=0", `PROGRAMFILES=D:\Programs`}), rig.python, "-S", "-c", script)
	if got.Stdout != "nvml.dll\n" || !strings.Contains(got.Stderr, "lacks kernels for sm_80") {
		t.Errorf("got %+v", got)
	}
}

func TestTheGuardAndTheStandInPassRuffAndMypy(t *testing.T) {
	t.Parallel()
	dir, g := t.TempDir(), guardOfBlur()
	writeModule(t, filepath.Join(dir, "guard.py"), g)
	writeModule(t, filepath.Join(dir, "stand_in.py"), templates.StandIn{
		Project: "blur", Version: "1.2", Extras: g.Wheels, GPUVersions: map[string]string{"sm80": "1.2.80"},
	})
	testkit.Run(t, dir, testkit.PyTool(t, "ruff"), "check", "--isolated", "--no-cache", "--target-version=py39", "--line-length=120", "--extend-select=E,W,B,I,UP,SIM,RUF", ".")
	testkit.Run(t, dir, testkit.PyTool(t, "mypy"), "--strict", "--cache-dir="+os.DevNull, ".")
}

func TestOnlyAGuardIsReadAsOne(t *testing.T) {
	text := writeModule(t, filepath.Join(t.TempDir(), "guard.py"), guardOfBlur())
	read, err := templates.ReadGuard(text)
	if err != nil || read.Own != "sm90" || len(read.Wheels) != 3 || !read.Lost(fatbin.Arch{Number: 86}) || read.Lost(fatbin.Arch{Number: 90}) {
		t.Fatalf("read %+v: %v", read, err)
	}
	for from, to := range map[string]string{
		"if _LOST:":         "if not _LOST:",
		`_OWN = "sm90"`:     `_OWN = "sm90"; print(1)`,
		`path="sm80",`:      `path="sm80" + str(print(1)),`,
		"serves=[(90, 99)]": "serves=[(90, 99)] * 0",
	} {
		if _, err := templates.ReadGuard(bytes.Replace(text, []byte(from), []byte(to), 1)); err == nil {
			t.Errorf("a guard with %s passes", to)
		}
	}
}
