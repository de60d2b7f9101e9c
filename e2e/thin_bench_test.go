//go:build corpus

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func thinCommand(b *testing.B, input, arch string, flags ...string) []string {
	return append([]string{testkit.Cuthin(b), "thin", input, "--arch", arch, "-o", "out-" + arch}, flags...)
}

func copyCommand(input string) contender { return contender{{"cp", "--reflink=never", input, "copy"}} }

func BenchmarkThinAgainstCopy(b *testing.B) {
	for _, name := range []string{"libxgboost.so", "libcurand.so", "libcublasLt.so", "ggml-cuda.dll"} {
		b.Run(name, func(b *testing.B) {
			input := testkit.Corpus(b, name)
			race(b, contender{thinCommand(b, input, "90")}, copyCommand(input))
		})
	}
}

func BenchmarkThinAgainstNvprune(b *testing.B) {
	input, nvprune := testkit.Corpus(b, "libcurand_static.a"), filepath.Join(testkit.CUDA(b, "13.1"), "bin", "nvprune")
	race(b, contender{thinCommand(b, input, "90")}, contender{{nvprune, "-arch", "sm_90", input, "-o", "out.a"}})
}

func BenchmarkThinEachAgainstSeparateRuns(b *testing.B) {
	const gpus = "60,70,75,80,86,90,100,120"
	input := testkit.Corpus(b, "libxgboost.so")
	var separate contender
	for gpu := range strings.SplitSeq(gpus, ",") {
		separate = append(separate, thinCommand(b, input, gpu))
	}
	race(b, contender{thinCommand(b, input, gpus, "--each")}, separate)
}

// generateLibrary links a library with many copies of a fatbin, each with its wrapper.
func generateLibrary(b *testing.B, fatbin string, copies int) string {
	dir := b.TempDir()
	testkit.WriteFile(b, filepath.Join(dir, "a.s"), fmt.Sprintf(`.rept %d
		.section .nv_fatbin,"a"; .balign 8; 1: .incbin %q
		.section .nvFatBinSegment,"aw"; .balign 8; .long 0x466243b1, 1; .quad 1b, 0
		.endr
		`, copies, fixtureBin(b, fatbin)))
	testkit.Run(b, dir, "as", "a.s", "-o", "a.o")
	testkit.Run(b, dir, testkit.Tool(b, "ld.lld-19", "ld.lld"), "-shared", "--build-id", "a.o", "-o", "a.so")
	os.Remove(filepath.Join(dir, "a.o"))
	return filepath.Join(dir, "a.so")
}

// BenchmarkThinScaling thins a generated library, against one a tenth as large.
// libcublasLt has 3,484 fatbins.
func BenchmarkThinScaling(b *testing.B) {
	for _, c := range []struct {
		name, fatbin string
		copies       int
	}{{"34840-fatbins", "family.fatbin", 34840}, {"4.2GiB", "scale.fatbin", 37700}} {
		b.Run(c.name, func(b *testing.B) {
			race(b, contender{thinCommand(b, generateLibrary(b, c.fatbin, c.copies), "80")},
				contender{thinCommand(b, generateLibrary(b, c.fatbin, c.copies/10), "80")})
		})
	}
}
