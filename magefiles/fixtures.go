//go:build mage

package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/cuthin/cuthin/internal/build/toolkit"
)

// fixtures makes testdata/bin from testdata/fixtures. $12 and $13 are the nvcc
// of toolkits 12.9 and 13.1, $NEWEST is that of the newest, and SM=a,b stands for a -gencode for each code.
// Nothing is linked with NVIDIA's runtime, so the files hold none of its code.
const fixtures = `
$12 -fatbin scale.cu -o $BIN/scale.fatbin SM=sm_61,sm_75,sm_80,sm_86,sm_90,sm_90a,compute_90
$13 -fatbin shift.cu -o $BIN/shift.fatbin SM=sm_75,sm_80,sm_90,sm_100f,sm_120,compute_75
$12 -fatbin scale.cu -o $BIN/lz4.fatbin -Xfatbin -compress-all SM=sm_80,sm_90,compute_80,lto_80
$13 -fatbin scale.cu -o $BIN/family.fatbin -Xfatbin -compress-all SM=sm_80,sm_86,sm_100f
$NEWEST -fatbin answer.cu -o $BIN/concat.fatbin --concat -Xfatbin --ident=answer.cu SM=sm_80,sm_86,sm_90
$12 -shared -cudart shared -cudadevrt none --no-device-link -Xcompiler -fPIC -Xlinker -s scale.cu shift.cu sample.cu -o $BIN/libsample.so SM=sm_75,sm_80,sm_86,sm_90,sm_120,compute_120

$12 -c $PLAIN scale.cu -o $BIN/scale.o SM=sm_61,sm_75,sm_80,sm_86,sm_90,sm_90a,compute_90
$12 -c $PLAIN shift.cu -o $BIN/shift.o SM=sm_75,sm_80,sm_90,sm_100f,sm_120,compute_75
$CLANG --target=aarch64-linux-gnu -fPIC scale.cu -o $BIN/scale-arm64.o $EMBED $BIN/scale.fatbin
$CLANG --target=aarch64-linux-gnu -fPIC shift.cu -o $BIN/shift-arm64.o $EMBED $BIN/shift.fatbin
$CLANG --target=x86_64-pc-windows-msvc scale.cu -o $BIN/scale.obj $EMBED $BIN/scale.fatbin
$CLANG --target=x86_64-pc-windows-msvc shift.cu -o $BIN/shift.obj $EMBED $BIN/shift.fatbin

clang-19 --target=x86_64-pc-windows-msvc -O1 -ffreestanding -c probe.c -o $TMP/probe.obj
lld-link-19 /dll /noentry /nodefaultlib /brepro /release /out:$BIN/sample.dll /implib:$BIN/sample.lib $BIN/scale.obj $BIN/shift.obj $TMP/probe.obj
`

// Fixtures remakes the small binaries in testdata/bin with real compilers.
func Fixtures(ctx context.Context) error {
	tmp, err := os.MkdirTemp("", "cuthin-fixtures-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(tmp)
	cache, err := os.UserCacheDir()
	if err != nil {
		return err
	}
	if err := Tools(ctx); err != nil {
		return err
	}
	words := map[string][]string{
		"$NEWEST": {filepath.Join(cache, "cuthin", "toolkit-newest", "nvidia", "cu13", "bin", "nvcc")},

		"$PLAIN": {"-Xcompiler", "-fPIC,-fno-exceptions,-fno-threadsafe-statics"},
		"$CLANG": strings.Fields("clang-19 -x cuda -c -O1 --cuda-host-only -nocudainc -nocudalib -include clang_cuda.h -Xclang -target-sdk-version=12.5"),
		"$EMBED": strings.Fields("-Xclang -fcuda-include-gpubinary -Xclang"),
	}
	for word, version := range map[string]string{"$12": "12.9", "$13": "13.1"} {
		kit, err := toolkit.Install(ctx, version, notice)
		if err != nil {
			return err
		}
		words[word] = []string{kit.Tool("nvcc")}
	}
	paths := strings.NewReplacer("$BIN", "../bin", "$TMP", tmp)

	for line := range strings.Lines(fixtures) {
		var args []string
		for _, word := range strings.Fields(line) {
			if codes, ok := strings.CutPrefix(word, "SM="); ok {
				for code := range strings.SplitSeq(codes, ",") {
					_, arch, _ := strings.Cut(code, "_")
					args = append(args, "-gencode=arch=compute_"+arch+",code="+code)
				}
			} else if expanded, ok := words[word]; ok {
				args = append(args, expanded...)
			} else {
				args = append(args, paths.Replace(word))
			}
		}
		if len(args) > 0 {
			if err := run(ctx, filepath.Join("testdata", "fixtures"), nil, args...); err != nil {
				return err
			}
		}
	}
	return nil
}
