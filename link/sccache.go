package link

import (
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/cuthin/cuthin/internal/build/steps"
)

func isSccache(program string) bool { return strings.HasPrefix(filepath.Base(program), "sccache") }

// plainPath matches the paths that survive being an option's value, which nvcc
// splits at commas and hands to a shell, and sccache splits again.
var plainPath = regexp.MustCompile(`^[\w./+-]+$`)

// inputArgs returns the arguments that name a compile's source.
//
// sccache makes the path of nvcc's input absolute, and that path enters the keys
// of the slowest stages, so a checkout in another folder would compile them again
// (observed with 0.11). The input is therefore /dev/null, the same everywhere, and
// the source is included under its relative path. The front end is told the
// source's name, from which it makes the names of symbols.
func (p *part) inputArgs(source string, lang language) []string {
	// Debug information holds the folder anyway.
	shared := slices.ContainsFunc(p.project.Launcher, isSccache) && !p.tools.windows && !p.project.Debug
	renames := p.tools.cuda == nil || p.tools.cuda.RenamesSources()
	if lang != langCUDA || !shared || !renames || !plainPath.MatchString(source) {
		return []string{"-c", source}
	}
	return []string{"-Xcudafe", "--orig_src_file_name=" + source, "-x", "cu", "-include", source, "-c", "/dev/null"}
}

// askSccache runs the launcher with an option of its own, and returns what it prints. A failure prints nothing.
func (p *Plan) askSccache(ctx context.Context, option string) []byte {
	cmd := steps.Command(ctx, p.project.Launcher[0], option)
	cmd.Dir = p.project.Dir
	cmd.Env = append(cmd.Environ(), steps.LauncherEnv...)
	printed, _ := cmd.Output()
	return printed
}

// checkWorkers gives notice if sccache is set up for workers and has none, since it then compiles locally in silence.
// It is for after the first compile, which makes sccache try again to reach a scheduler that was down.
func (p *Plan) checkWorkers(ctx context.Context, notice func(string)) {
	if notice == nil || !isSccache(p.project.Launcher[0]) {
		return
	}
	var scheduler, reason string
	var pool struct {
		Workers int `json:"num_servers"`
	}
	// Each state is a pair, and sccache prints the one that holds.
	status := struct{ NotConnected, SchedulerStatus [2]any }{[2]any{&scheduler, &reason}, [2]any{&scheduler, &pool}}
	err := json.Unmarshal(p.askSccache(ctx, "--dist-status"), &status)
	address, _ := url.Parse(scheduler)
	if err != nil || address == nil || scheduler == "" || pool.Workers > 0 {
		return
	}
	fault := "has no workers"
	if reason != "" {
		fault = fmt.Sprintf("cannot be used (%s)", reason)
	}
	// The rest of the address may hold a password.
	notice(fmt.Sprintf("sccache's scheduler at %s %s, so compiles run on this machine; see sccache --dist-status", address.Host, fault))
}
