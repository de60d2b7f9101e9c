//go:build !windows

package steps

// fromCodePage has nothing to do where a path is bytes.
func fromCodePage(text string) string { return text }
