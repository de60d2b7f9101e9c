// Package version says which cuthin is running, whether as a program or as a part of another.
package version

import (
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"strings"
	"sync"
)

const (
	module = "github.com/cuthin/cuthin"
	devel  = "(devel)"
)

// modules returns those that the program was built from, and the version of Go.
func modules() (all []*debug.Module, goVersion string) {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return nil, ""
	}
	return append(info.Deps, &info.Main), info.GoVersion
}

// Name returns cuthin's version. Go stamps a build with its tag, or else with its commit's time and hash.
func Name() string {
	all, _ := modules()
	for _, m := range all {
		if m.Path == module && m.Version != "" && m.Replace == nil {
			return m.Version
		}
	}
	return devel
}

// Build returns a digest that differs between any two programs whose outputs may, or "" if that cannot be told.
// It is the same on every platform if each module has a version. Otherwise it is the digest of the program's file.
var Build = sync.OnceValue(func() string {
	all, goVersion := modules()
	isVersioned := Name() != devel && !strings.HasSuffix(Name(), "+dirty")
	facts := []string{Name(), goVersion}
	for _, m := range all {
		isVersioned = isVersioned && m.Replace == nil
		// Other modules differ between platforms, and decide nothing that is written.
		if m.Path == "github.com/klauspost/compress" || strings.HasPrefix(m.Path, "github.com/pierrec/lz4") {
			facts = append(facts, m.Version)
		}
	}
	sum := sha256.New()
	if isVersioned {
		fmt.Fprintln(sum, facts)
	} else if copyProgram(sum) != nil {
		return ""
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
})

func copyProgram(w io.Writer) error {
	path, err := os.Executable()
	if err != nil {
		return err
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	_, err = io.Copy(w, file)
	return err
}
