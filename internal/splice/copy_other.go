//go:build !linux

package splice

import "os"

func kernelCopy(_, _ *os.File, _, _ int64) int64 { return 0 }
