package manifest

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"

	"github.com/cuthin/cuthin/internal/pack/wheel"
)

// git runs git in dir, and returns what it prints.
func git(dir string, args ...string) (string, error) {
	command := exec.Command("git", args...)
	command.Dir = dir
	out, err := command.Output()
	if failure, ok := errors.AsType[*exec.ExitError](err); ok {
		reason, _, _ := strings.Cut(string(failure.Stderr), "\n")
		err = fmt.Errorf("git %s: %s", args[0], reason)
	}
	return strings.TrimSuffix(string(out), "\n"), err
}

// checkTracked fails unless git tracks some file in dir. A folder that merely lies in a repository has no share in its tags.
func checkTracked(dir string) error {
	files, err := git(dir, "ls-files")
	if err == nil && files == "" {
		return errors.New("git tracks no file of this folder")
	}
	return err
}

var (
	description = regexp.MustCompile(`^(.+)-(\d+)-(g[0-9a-f]+)(-dirty)?$`)
	lastNumber  = regexp.MustCompile(`\d+$`)
)

// dynamicVersion returns the version of the project in dir: that of the sdist which it came from, or else that of git's tag.
func dynamicVersion(dir, project string) (string, error) {
	info, _ := os.ReadFile(filepath.Join(dir, wheel.SourceMetadataName)) // only an sdist has one
	if version := wheel.VersionIn(string(info), project); version != "" {
		return version, nil
	}
	if err := checkTracked(dir); err != nil {
		return "", fmt.Errorf("the version comes from git's tag, but %w; build from a clone or an sdist, or give version", err)
	}
	described, err := git(dir, "describe", "--tags", "--long", "--dirty", "--abbrev=12", "--match=v[0-9]*", "--match=[0-9]*")
	m := description.FindStringSubmatch(described)
	if err != nil || m == nil {
		return "", errors.New("the version comes from git's tag, and no tag such as v1.0 leads to this commit; " +
			"make one with git tag v0.1.0, or in a shallow clone run git fetch --tags --unshallow")
	}
	tag, distance, commit, dirty := m[1], m[2], m[3], m[4]
	version, err := wheel.NormalizeVersion(tag)
	if err != nil {
		return "", fmt.Errorf("the version comes from git's tag, and %w", err)
	}
	if distance == "0" && dirty == "" {
		return version, nil
	}
	return wheel.NormalizeVersion(nextVersion(version) + ".dev" + distance + "+" + commit + dirty)
}

// nextVersion returns the version that the commits after a tag lead up to.
func nextVersion(tagged string) string {
	public, _, _ := strings.Cut(tagged, "+")
	if coming, _, early := strings.Cut(public, ".dev"); early {
		return coming
	}
	return lastNumber.ReplaceAllStringFunc(public, func(digits string) string {
		n, _ := strconv.Atoi(digits)
		return strconv.Itoa(n + 1)
	})
}
