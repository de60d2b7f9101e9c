//go:build !linux

package safefile

import "os"

// CopyAttributes copies extended attributes on Linux, and does nothing here.
func CopyAttributes(*os.File, string) {}

// DescribeAttributes describes extended attributes on Linux, and nothing here.
func DescribeAttributes(string) string { return "" }
