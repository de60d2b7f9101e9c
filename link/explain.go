package link

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ianlancetaylor/demangle"
)

// Each function here reads a failed tool's output, and returns the cause with
// its remedy, or "". The patterns cover nvcc, gcc, clang, cl, GNU ld, gold,
// lld, mold, link.exe and lld-link.

// capture returns the first group that matched, or "".
func capture(pattern, output string) string {
	m := regexp.MustCompile(pattern).FindStringSubmatch(output)
	if m != nil {
		return strings.Join(m[1:], "")
	}
	return ""
}

func (u *unit) explainCompile(output string) string {
	limit := capture(`#error:? +-- +(unsupported [^!\n]*(?:version|compiler|configuration)!.*?) The nvcc flag|error: +-- +(unsupported [^!\n]*version!.*?) The nvcc flag`, output)
	if limit != "" {
		return fmt.Sprintf("CUDA %s rejects the host compiler %s (%s); set host_compiler to one that it supports, or cuda to a newer release",
			u.tools.CUDAVersion(), u.tools.host, strings.TrimRight(limit, " .!"))
	}
	if strings.Contains(output, "Failed to preprocess host compiler properties") || strings.Contains(output, "Host compiler targets unsupported OS") {
		return fmt.Sprintf("nvcc cannot use the host compiler %s; set host_compiler to a g++ or clang++ that builds for this machine", u.tools.host)
	}
	if cause := explainWholeProgram(output); cause != "" {
		return cause
	}
	header := capture(`fatal error: (\S+): No such file|fatal error: '(.+)' file not found|Cannot open include file: '(.+?)'`, output)
	if header != "" {
		lib := cudaLibraryOf(header)
		if lib != "" && lib != "cuda" {
			return fmt.Sprintf("%s belongs to %s, which this toolkit lacks; %s", header, lib, u.installAdvice(lib))
		}
		return fmt.Sprintf("the header %s was not found; add its folder to include_dirs", header)
	}
	flag := capture(`nvcc fatal +: Unknown option '(.+)'`, output)
	if flag != "" {
		return fmt.Sprintf("nvcc has no option %s; if it is the host compiler's, write it in nvcc_flags as %q", flag, "-Xcompiler="+flag)
	}
	arch := capture(`Unsupported gpu architecture '(.+)'`, output)
	if arch != "" {
		return fmt.Sprintf("CUDA %s cannot build for %s; remove it from arch, or set cuda to another release", u.tools.CUDAVersion(), arch)
	}
	m := regexp.MustCompile(`(?:Feature|Instruction) '(.+)' requires \.target (sm_\w+)`).FindStringSubmatch(output)
	if m != nil {
		return fmt.Sprintf("%s needs %s, but arch has an older GPU; remove that one, guard the code with #if __CUDA_ARCH__, "+
			"or put the source in a [[library.group]] with an arch of its own", m[1], m[2])
	}
	m = regexp.MustCompile(`(?:Feature|Instruction) '(.+)' not supported on \.target '(sm_\w+)'`).FindStringSubmatch(output)
	if m != nil {
		return fmt.Sprintf(`%s does not exist on %s; put the source in a [[library.group]] with an arch that has it, as in arch = ["90a"]`, m[1], m[2])
	}
	return ""
}

// checkDeviceLink makes an error of the one warning that means missing kernels.
// nvlink's -Werror would also refuse every recursive device function.
func checkDeviceLink(output string) error {
	cause := explainMissingArch(output)
	if cause != "" {
		return errors.New(cause)
	}
	return nil
}

func explainMissingArch(output string) string {
	m := regexp.MustCompile(`SM Arch \('(.+)'\) not found in '(.+)'`).FindStringSubmatch(output)
	if m != nil {
		return fmt.Sprintf("%s has no device code for %s, so its kernels would be missing there; rebuild it for that, or change arch", m[2], m[1])
	}
	return ""
}

func (u *unit) explainDeviceLink(output string) string {
	symbol := capture(`Undefined reference to '(.+?)'`, output)
	if symbol != "" && (len(u.Groups) > 0 || u.RDC != nil && !*u.RDC) {
		return fmt.Sprintf("no file of this device link defines %s for the device. It cannot reach a source with rdc = false, a group with another arch, "+
			"or a shared library: define it in a header, or give both files the same arch and rdc = true", demangle.Filter(symbol))
	} else if symbol != "" {
		return fmt.Sprintf("no source or object of %s defines %s for the device. A device link cannot reach into a shared library: "+
			"add the file that defines it to this library's sources or objects", u.Name, demangle.Filter(symbol))
	}
	symbol = capture(`Multiple definition of '(.+?)'`, output)
	if symbol != "" {
		return explainTwice(symbol)
	}
	m := regexp.MustCompile(`Input file '(.+)' newer than toolkit`).FindStringSubmatch(output)
	if m != nil {
		return fmt.Sprintf("%s was built by a newer toolkit than CUDA %s; rebuild it, or set cuda to that release", m[1], u.tools.CUDAVersion())
	}
	if strings.Contains(output, "max regcount") {
		return "a kernel allows fewer registers than a function that it calls in another file; loosen its __launch_bounds__, add -maxrregcount to nvcc_flags, or set lto = true"
	}
	return explainMissingArch(output)
}

func explainTwice(symbol string) string {
	return fmt.Sprintf("%s is defined twice; list each file once, as a source or as an object, and make definitions in headers inline or static", demangle.Filter(symbol))
}

func (u *unit) explainLink(output string) string {
	lib := capture(`cannot find -l([^\s:]+)|unable to find library -l(\S+)|library not found: (\S+)|(?:cannot open input file|could not open) '(.+)\.lib'`, output)
	if lib != "" {
		cuda := cudaLibraryOf(lib)
		if cuda != "" {
			return fmt.Sprintf("this toolkit has no library %s; %s", lib, u.installAdvice(cuda))
		}
		return fmt.Sprintf("the library %s was not found; add its folder to lib_dirs, or correct libs", lib)
	}
	symbol := capture("multiple definition of [`'](.+?)'|duplicate symbol: (.+)|LNK2005: (.+) already defined", output)
	if symbol != "" {
		if len(u.Groups) > 0 && glue.MatchString(symbol) && strings.Contains(symbol, "_cuda_device_runtime_") {
			return "kernels launch kernels in files with different architectures, and a library can hold the device runtime only once; " +
				"give those files the same arch, or put them in two libraries"
		}
		if glue.MatchString(symbol) {
			return "one module was device-linked twice; give only objects from nvcc -dc, each once, and none from nvcc -dlink"
		}
		return explainTwice(symbol)
	}
	if capture("symbol [`'](fatbinData)' is already defined", output) != "" {
		return "the host's LTO cannot join objects from nvcc, which all use the same labels; " +
			"take -flto out of nvcc_flags, and compile prebuilt CUDA objects without it"
	}
	if strings.Contains(output, "recompile with -fPIC") {
		return "a prebuilt object is not position-independent; rebuild it with -fPIC (for nvcc, -Xcompiler -fPIC)"
	}
	symbol = capture("undefined reference to [`'](.+)'|undefined (?:hidden )?symbol: (.+)|unresolved external symbol (\\S+)", output)
	if symbol != "" {
		cause := explainUndefined(strings.TrimSpace(symbol))
		wholeProgram := slices.ContainsFunc(u.groups(), func(g Group) bool { return !g.relocatable() })
		if wholeProgram && strings.HasPrefix(symbol, "void ") && strings.Contains(symbol, ">(") {
			cause += ". If it is a kernel that another file instantiates, set rdc = true for both files"
		}
		return cause
	}
	if strings.Contains(output, "relocation truncated to fit") || strings.Contains(output, "out of range:") || strings.Contains(output, "relocation overflow") || strings.Contains(output, "failed to convert GOTPCREL") {
		return "the host's code and data span over 2 GB; each __device__ array takes its size there too. Allocate large arrays at run time, or split the library"
	}
	if strings.Contains(output, "mismatch detected for 'RuntimeLibrary'") {
		return "a prebuilt object uses the other C runtime; rebuild it, or change crt"
	}
	return ""
}

func explainUndefined(symbol string) string {
	switch lib := cudaLibraryOf(symbol); {
	case strings.HasPrefix(symbol, "__cudaRegisterLinkedBinary"):
		return "an object's device code missed the device link; name it, or its archive, in objects rather than in link_flags, and build it for every GPU in arch"
	case strings.HasPrefix(symbol, "__fatbinwrap"):
		return "the device link used an object that the host link lacks; name it, or its archive, in objects rather than in device_link_flags"
	case lib != "":
		return fmt.Sprintf("%s is in NVIDIA's library %s; add %q to libs", symbol, lib, lib)
	}
	return fmt.Sprintf(`nothing defines %s; add its file to sources or its library to libs, and check that C functions are declared extern "C". `+
		"If the loading program defines it, set allow_undefined = true", demangle.Filter(symbol))
}

// cudaLibraryOf returns the NVIDIA library that a function, header or library name belongs to, or "".
func cudaLibraryOf(name string) string {
	lib := capture(`^(cublasLt|cublas|cufft|curand|cusolver|cusparse|nvjpeg|nvrtc|nvJitLink|cudnn|nccl)`, name)
	if lib != "" {
		return lib
	}
	if capture(`^(cu[A-Z][a-z]|cuda$)`, name) != "" {
		return "cuda"
	}
	return ""
}

func (u *unit) installAdvice(lib string) string {
	pkg, ok := map[string]string{"cuda": "cuda-driver-dev", "cublasLt": "libcublas-dev", "nvrtc": "cuda-nvrtc-dev", "cudnn": "libcudnn-dev", "nccl": "nccl"}[lib]
	if !ok {
		pkg = "lib" + strings.ToLower(lib) + "-dev"
	}
	return fmt.Sprintf("install it there (conda-forge calls it %s), or add its folders to include_dirs and lib_dirs", pkg)
}
