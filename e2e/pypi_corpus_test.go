//go:build corpus

package e2e

import (
	"bytes"
	"encoding/binary"
	"io/fs"
	"os"
	"path/filepath"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

// spareFor90 returns how many bytes of a file are cubins and PTX that an sm_90 GPU does not load.
// It finds fatbins by their first bytes, and shares no code with cuthin.
func spareFor90(file []byte) (spare int64) {
	const headerSize = 16
	for {
		at := bytes.Index(file, []byte("\x50\xed\x55\xba\x01\x00\x10\x00"))
		if at < 0 {
			return spare
		}
		size := binary.LittleEndian.Uint64(file[at+8:])
		file = file[at+headerSize:]
		if size <= uint64(len(file)) {
			spare += spareEntriesFor90(file[:size])
			file = file[size:]
		}
	}
}

// spareEntriesFor90 counts all but the cubins for sm_90, or without one, the newest PTX that fits.
func spareEntriesFor90(entries []byte) int64 {
	const ptx, cubin = 1, 2
	le := binary.LittleEndian
	var all, native, newest uint64
	ptxSize := map[uint64]uint64{}
	for len(entries) > 0 {
		kind, arch := le.Uint16(entries), uint64(le.Uint32(entries[28:]))
		size := uint64(le.Uint32(entries[4:])) + le.Uint64(entries[8:])
		entries = entries[size:]
		if kind == ptx || kind == cubin {
			all += size
		}
		if kind == cubin && arch == 90 {
			native += size
		}
		if kind == ptx && arch <= 90 {
			ptxSize[arch] += size
			newest = max(newest, arch)
		}
	}
	if native > 0 {
		return int64(all - native)
	}
	return int64(all - ptxSize[newest])
}

// holdToFloors requires each file of an unpacked wheel to be within 3% of its floor, and returns those with code to spare.
func holdToFloors(t *testing.T, fat, thin string) (binaries []string) {
	var original, floors, thinned int64
	err := fs.WalkDir(os.DirFS(fat), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		file := testkit.ReadFile(t, filepath.Join(fat, name))
		spare := spareFor90(file)
		if spare == 0 {
			return nil
		}
		floor, size := int64(len(file))-spare, fileSize(t, filepath.Join(thin, name))
		if size > floor+floor*3/100 {
			t.Errorf("%s has %d bytes, over 3%% more than its floor of %d", name, size, floor)
		}
		binaries = append(binaries, name)
		original += int64(len(file))
		floors += floor
		thinned += size
		return nil
	})
	if err != nil || len(binaries) == 0 {
		t.Fatal("no device code was found", err)
	}
	const mib = 1 << 20
	t.Logf("%d binaries: %.1f MiB, with a floor of %.1f, thinned to %.1f",
		len(binaries), float64(original)/mib, float64(floors)/mib, float64(thinned)/mib)
	return binaries
}

func TestThinCorpusWheels(t *testing.T) {
	for name, loads := range map[string]func(*testing.T, thinnedWheel){
		"xgboost":      trainsXGBoost,
		"cupy":         importsCupy,
		"bitsandbytes": registersAsBefore,
		"onnxruntime":  runsONNXModel,
		"vllm":         registersAsBefore,
		"windows":      loadsUnderWine,
		"aarch64":      trainsUnderQemu,
	} {
		t.Run(name, func(t *testing.T) {
			input := testkit.CorpusWheel(t, name)
			output := wheelThin(t, nil, input, "--arch", "90", "--deep").Wheels[0].Output
			t.Logf("the wheel goes from %.1f MB to %.1f", float64(fileSize(t, input))/1e6, float64(fileSize(t, output))/1e6)
			mustCuthin(t, "", "verify", input, output, "--arch", "90")

			w := thinnedWheel{fat: wheelUnpack(t, input), thin: wheelUnpack(t, output)}
			w.binaries = holdToFloors(t, w.fat, w.thin)
			loads(t, w)
		})
	}
}
