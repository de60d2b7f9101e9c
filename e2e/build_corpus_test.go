//go:build corpus

package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/cuthin/cuthin/internal/testkit"
)

func TestBuildLinksMathLibraries(t *testing.T) {
	t.Parallel()
	const source = `extern "C" int curandGetVersion(int *); extern "C" int tiny_curand() { int v = 0; curandGetVersion(&v); return v; }`
	t.Run("shared", func(t *testing.T) {
		p := newBuildProject(t, buildTiny("", "libs = 'curand'\nlib_dirs = 'lib'\nrpath = '$ORIGIN/../../lib'"))
		p.write("math.cpp", source)
		os.Mkdir(p.path("lib"), 0o777)
		for _, name := range []string{"libcurand.so", "libcurand.so.10"} {
			os.Symlink(testkit.Corpus(t, "libcurand.so"), p.path("lib/"+name))
		}
		p.cuthin("release")
		p.equal("the version", p.call("dist/sm_80/libtiny.so", "tiny_curand"), "10310\n")
		p.equal("the Python loader knows of it", strings.Contains(p.read("dist/tiny_loader.py"), "libcurand.so.10"), true)
	})
	t.Run("static", func(t *testing.T) {
		p := newBuildProject(t, buildTiny("", "libs = 'curand_static'\nlib_dirs = '"+filepath.Dir(testkit.Corpus(t, "libcurand_static.a"))+"'"))
		p.write("math.cpp", source)
		p.cuthin("release")
		p.equal("the version", p.call("dist/sm_80/libtiny.so", "tiny_curand"), "10401\n")
		p.equal("exports", p.exports("dist/sm_80/libtiny.so"), []string{"tiny_curand", "tiny_run"})
		p.equal("cubins", p.cubins("dist/sm_80/libtiny.so"), []string{"sm_80"})
		// cuRAND has code for sm_90; the library's own kernel has not.
		p.equal("the fat library serves sm_90", slices.Contains(p.releaseRecord().Libraries[0].Variants[0].Serves, "sm_90"), false)
	})
}

// buildForTiming is the example, and a CMake project that builds the same library.
func buildForTiming(b *testing.B) *buildProject {
	p := copyBuildProject(b, "example", "example", testkit.CUDA(b, "12.9"))
	p.write("exports.map", "{ global: blur_*; local: *; };")
	p.write("CMakeLists.txt", `cmake_minimum_required(VERSION 3.18)
project(blur CXX CUDA)
file(GLOB sources src/*.cu src/*.cpp)
add_library(blur SHARED ${sources})
target_include_directories(blur PRIVATE include ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
set_target_properties(blur PROPERTIES CUDA_SEPARABLE_COMPILATION ON CUDA_ARCHITECTURES "75-real;80-real;86-real;89-real;90-real;100-real;120-real")
target_link_options(blur PRIVATE "$<HOST_LINK:LINKER:--version-script=${CMAKE_SOURCE_DIR}/exports.map>")
`)
	return p
}

// BenchmarkBuildCold compares a clean build with Ninja's, taking turns to go
// first. CMake's configuring is left out of its time, and reported apart.
func BenchmarkBuildCold(b *testing.B) {
	p := buildForTiming(b)
	cmake, ninja := testkit.Tool(b, "cmake"), testkit.Tool(b, "ninja")
	testkit.Cuthin(b)
	configure := seconds(func() {
		p.run(cmake, "-G", "Ninja", "-B", "cmake", "-DCMAKE_BUILD_TYPE=Release", "-DCMAKE_CUDA_COMPILER="+filepath.Join(p.cuda, "bin", "nvcc"))
	})
	var ours, theirs []float64
	turns := []func(){
		func() { ours = append(ours, seconds(func() { p.cuthin("build") })) },
		func() { theirs = append(theirs, seconds(func() { p.run(ninja, "-C", "cmake") })) },
	}
	for b.Loop() {
		os.RemoveAll(p.path("build"))
		os.RemoveAll(p.path("dist"))
		p.run(ninja, "-C", "cmake", "clean")
		turns[0]()
		turns[1]()
		slices.Reverse(turns)
	}
	p.equal("exports", p.exports("dist/fat/libblur.so"), p.exports("cmake/libblur.so"))
	p.equal("cubins", p.cubins("dist/fat/libblur.so"), p.cubins("cmake/libblur.so"))
	b.ReportMetric(slices.Min(ours)/slices.Min(theirs), "cuthin/ninja")
	b.ReportMetric(slices.Min(ours), "cuthin-s")
	b.ReportMetric(slices.Min(theirs), "ninja-s")
	b.ReportMetric(configure, "configure-s")
}

// BenchmarkBuildNoOp times the whole command when there is nothing to do.
func BenchmarkBuildNoOp(b *testing.B) {
	p := buildForTiming(b)
	p.build()
	p.equal("tools run", p.build(), []string(nil))
	var times []float64
	for b.Loop() {
		times = append(times, seconds(func() { p.cuthin("build") }))
	}
	b.ReportMetric(1000*slices.Min(times), "best-ms")
}
