package templates

import _ "embed"

//go:embed prelude.cl
var openCLPrelude string

// OpenCLPrelude returns the OpenCL C that must precede a program which clang
// and libclc compile for NVIDIA's driver. Without it, kernels ignore the
// global offset and give wrong results with no error.
func OpenCLPrelude() []byte { return []byte(openCLPrelude) }
