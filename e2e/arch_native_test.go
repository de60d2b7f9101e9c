package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// standInSMI answers as nvidia-smi does on a machine with four different GPUs.
const standInSMI = `#!/bin/sh
case "$SMI $1" in
"broken "*) echo "Failed to initialize NVML: Driver/library version mismatch"; exit 18 ;;
"old "*compute_cap*) echo 'Field "compute_cap" is not a valid field to query.'; exit 2 ;;
*" -L") printf '%s\n' "GPU 0: GTX 1060 (UUID: GPU-aa00)" "GPU 1: A100 (UUID: GPU-ab11)" "  MIG 1g.5gb Device 0: (UUID: MIG-dd44)"; exit ;;
esac
row() {
	echo "$query" | sed "s|,|, |g; s|index|$1|; s|uuid|$2|; s|compute_cap|$3|; s|name|$4|; s|driver_version|470.82.01|"
}
query=${1#--query-gpu=}
row 0 GPU-aa00 6.1 "NVIDIA GeForce GTX 1060 6GB"
row 1 GPU-ab11 8.0 "NVIDIA A100-SXM4-40GB"
row 2 GPU-cc22 "[N/A]" "NVIDIA H100 PCIe"
row 3 GPU-ee33 "[N/A]" "NVIDIA Graphics Device"
`

func TestNativeArchitectures(t *testing.T) {
	t.Parallel()
	testkit.Tool(t, "sed")
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "nvidia-smi"), []byte(standInSMI), 0o755); err != nil {
		t.Fatal(err)
	}
	cuthin := testkit.Cuthin(t)
	for _, c := range []struct {
		smi, visible string
		code         int
		want         string
	}{
		{"", "all", 1, "architectures: sm_61, sm_80, sm_90\n"},
		{"", "1", 0, "CUDA_DEVICE_ORDER=PCI_BUS_ID"},
		{"", "2, 1", 0, "architectures: sm_80, sm_90\n"},
		{"", "1,-1,0", 0, "architectures: sm_80\n"},
		{"", "GPU-ab,GPU-cc22", 0, "architectures: sm_80, sm_90\n"},
		{"", "MIG-dd44", 0, "architectures: sm_80\n"},
		{"", "MIG-GPU-ab11/1/0", 0, "architectures: sm_80\n"},
		{"", "1,3", 0, "no compute capability for GPU 3 (NVIDIA Graphics Device)"},
		{"", "3", 2, "no compute capability for GPU 3"},
		{"", "GPU-a", 2, "hides all 4"},
		{"", "", 2, "hides all 4"},
		{"old", "1,2", 0, "architectures: sm_80, sm_90\n"},
		{"broken", "0", 2, "Driver/library version mismatch"},
	} {
		env := []string{"PATH=" + dir + string(os.PathListSeparator) + os.Getenv("PATH"), "SMI=" + c.smi, "CUDA_VISIBLE_DEVICES=" + c.visible, "CUDA_DEVICE_ORDER="}
		r := testkit.Try(t, dir, env, cuthin, "thin", fixtureBin(t, "libsample.so"), "--arch", "native", "--dry-run")
		if r.Code != c.code || !strings.Contains(r.Stderr, c.want) {
			t.Errorf("%+v: exit %d: %s", c, r.Code, r.Stderr)
		}
	}
}
