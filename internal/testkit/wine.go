package testkit

import (
	"debug/pe"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/gofrs/flock"
)

// Wine runs 64-bit Windows programs. All tests of all packages share one
// prefix in the user's cache, since making one takes several seconds.
type Wine struct {
	// Env is added to the environment of each program.
	Env []string

	wine, prefix string
}

// StartWine readies the prefix. When the last test that uses it ends, wine's
// background processes are stopped.
func StartWine(t testing.TB) *Wine {
	t.Helper()
	server := Tool(t, "wineserver")
	w := &Wine{wine: Tool(t, "wine", "wine64"), prefix: filepath.Join(userCache, "cuthin", "wine")}
	must(t, os.MkdirAll(w.prefix, 0o777))

	users := flock.New(w.prefix + ".users")
	must(t, users.RLock())
	t.Cleanup(func() {
		users.Unlock()
		if last, _ := users.TryLock(); last {
			w.stop(server)
			users.Unlock()
		}
	})

	setup := flock.New(w.prefix + ".setup")
	must(t, setup.Lock())
	defer setup.Unlock()
	ready := filepath.Join(w.prefix, "ready")
	if _, err := os.Stat(ready); err != nil {
		w.create(t)
		WriteFile(t, ready, "")
	}
	return w
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// command runs a program with no display, and without the parts of wine that
// would offer downloads, add menu entries or wait in a debugger.
func (w *Wine) command(cmd *exec.Cmd) *exec.Cmd {
	cmd.Env = append(cmd.Environ(), "WINEPREFIX="+w.prefix, "WINEARCH=win64", "WINEDEBUG=-all,err+module",
		"WINEDLLOVERRIDES=mscoree,mshtml,winemenubuilder.exe,winedbg.exe=", "DISPLAY=", "WAYLAND_DISPLAY=", "LC_ALL=C.UTF-8")
	cmd.Env = append(cmd.Env, w.Env...)
	return cmd
}

// stop ends the processes of this prefix and no other. It fails, harmlessly, when there are none.
func (w *Wine) stop(server string) {
	w.command(exec.Command(server, "-k")).Run()
	w.command(exec.Command(server, "-w")).Run()
}

func (w *Wine) system(dll string) string {
	return filepath.Join(w.prefix, "drive_c", "windows", "system32", strings.ToLower(dll))
}

// Go's runtime takes its random numbers from this DLL, which wine 8 lacks.
const processPrng = `#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE data, SIZE_T size) { return SystemFunction036(data, size); }
`

func (w *Wine) create(t testing.TB) {
	t.Helper()
	w.Run(t, "", "wineboot", "--init")
	if dll := w.system("bcryptprimitives.dll"); !exists(dll) {
		buildDLL(t, dll, processPrng)
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func buildDLL(t testing.TB, dll, source string) {
	t.Helper()
	Run(t, "", Tool(t, "x86_64-w64-mingw32-gcc"), "-shared", "-s", "-o", dll, WriteFile(t, filepath.Join(t.TempDir(), "dll.c"), source))
}

// Try runs a Windows program in dir. Line ends in its output become "\n".
func (w *Wine) Try(t testing.TB, dir, exe string, args ...string) Result {
	t.Helper()
	// Files, not pipes: wine's background processes would hold a pipe open.
	var streams [2]*os.File
	for i := range streams {
		f, err := os.Create(filepath.Join(t.TempDir(), "output"))
		must(t, err)
		defer f.Close()
		streams[i] = f
	}
	cmd := exec.CommandContext(t.Context(), w.wine, append([]string{exe}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, streams[0], streams[1]
	if err := w.command(cmd).Run(); err != nil && !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("wine %s: %v", exe, err)
	}
	text := func(f *os.File) string { return strings.ReplaceAll(string(ReadFile(t, f.Name())), "\r\n", "\n") }
	return Result{text(streams[0]), text(streams[1]), cmd.ProcessState.ExitCode()}
}

// Run runs a Windows program in dir and returns its standard output. It must succeed.
func (w *Wine) Run(t testing.TB, dir, exe string, args ...string) string {
	t.Helper()
	r := w.Try(t, dir, exe, args...)
	if r.Code != 0 {
		t.Fatalf("wine %s %q: exit %d\n%s%s", exe, args, r.Code, r.Stdout, r.Stderr)
	}
	return r.Stdout
}

// registerFatBinary ends the program with status 97 unless the wrapper that a
// DLL registers, as it loads, leads to a fatbin.
const registerFatBinary = `{
	struct { unsigned magic, version; const unsigned *fatbin; } *wrapper = first;
	if (wrapper->magic != 0x466243B1 || *wrapper->fatbin != 0xBA55ED50) exit(97);
	return first;
}`

// StandIns builds, beside dll, a stand-in for each DLL that it imports and that
// neither wine nor that folder has: in practice, CUDA's. Their functions do
// nothing and return 0, except that __cudaRegisterFatBinary checks its argument.
func (w *Wine) StandIns(t testing.TB, dll string) {
	t.Helper()
	f, err := pe.Open(dll)
	must(t, err)
	defer f.Close()
	imports, err := f.ImportedSymbols()
	must(t, err)
	sources := map[string]string{}
	for _, symbol := range imports {
		name, from, _ := strings.Cut(symbol, ":")
		path := filepath.Join(filepath.Dir(dll), from)
		if strings.HasPrefix(from, "api-ms-") || exists(w.system(from)) || exists(path) {
			continue
		}
		body := "{ return 0; }"
		if name == "__cudaRegisterFatBinary" {
			body = registerFatBinary
		}
		sources[path] += fmt.Sprintf("__declspec(dllexport) void *%s(void *first) %s\n", name, body)
	}
	for _, path := range slices.Sorted(maps.Keys(sources)) {
		buildDLL(t, path, "#include <stdlib.h>\n"+sources[path])
	}
}
