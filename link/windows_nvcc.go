package link

import (
	"regexp"
	"strings"
	"unicode/utf8"
)

// nvcc.exe carries text otherwise than Linux's nvcc does (observed with 13.0). It
// gives cl its options in a file, which cl splits as Windows splits a command line:
// backslashes count only before a quote. It runs its other tools through cmd.exe,
// which sees the paths of files, but no defines.

// windowsNvccArgs are the options that every run of nvcc.exe gets.
func (u *unit) windowsNvccArgs() []string {
	return []string{
		"--use-local-env", // or nvcc may run vcvars64.bat, and take other headers than the prompt's
		"-Xcompiler", u.crtFlag(),
		"-Xcompiler", "/FS", // lets compiles run side by side if the user's /Zi makes them share a PDB
	}
}

// hostDebugArgs ask nvcc, or the host compiler on Linux, for the host code's debug information.
func (u *unit) hostDebugArgs() []string {
	if u.tools.windows {
		// nvcc turns -g into /Zi, which keeps it in a file that all objects share and that no step owns.
		return []string{"-Xcompiler", "/Z7"}
	}
	return []string{"-g"}
}

var (
	backslashesBeforeQuote = regexp.MustCompile(`(\\*)"`)
	backslashesAtEnd       = regexp.MustCompile(`(\\*)$`)
	nvccValue              = strings.NewReplacer(`\`, `\\`, `,`, `\,`, `"`, `\"`)
)

// windowsDefine spells the value of a -D. nvcc removes one level of backslashes,
// puts one before each quote, and puts the whole between quotes.
func windowsDefine(define string) string {
	define = backslashesBeforeQuote.ReplaceAllString(define, `$1$1"`)
	define = backslashesAtEnd.ReplaceAllString(define, `$1$1`)
	return nvccValue.Replace(define)
}

// windowsHostFlag spells one of cl's flags as the value of -Xcompiler.
// nvcc passes that on as it is, but splits it at commas outside quotes.
func windowsHostFlag(flag string) string {
	if !strings.ContainsAny(flag, " \t,\"") {
		return flag
	}
	// nvcc takes no quote after a backslash for the closing one, so the last backslashes stay outside.
	inside := strings.TrimRight(flag, `\`)
	return `"` + backslashesBeforeQuote.ReplaceAllString(inside, `$1$1\"`) + `"` + flag[len(inside):]
}

// cmdVariable matches what cmd.exe would replace in a path.
var cmdVariable = regexp.MustCompile(`%[A-Za-z_][\w()]*%`)

// splitForOptionsFile divides paths into those that nvcc can read from a file, and those that must stand
// on its command line. It reads the file in the system's code page, and takes a byte order mark for text.
func splitForOptionsFile(paths []string) (ascii, others []string) {
	for _, path := range paths {
		if utf8.RuneCountInString(path) == len(path) {
			ascii = append(ascii, path)
		} else {
			others = append(others, path)
		}
	}
	return ascii, others
}
