package steps

import (
	"unicode/utf8"

	"golang.org/x/sys/windows"
)

// fromCodePage decodes what a tool wrote. nvcc.exe writes paths in the system's code page.
func fromCodePage(text string) string {
	if utf8.ValidString(text) {
		return text
	}
	wide := make([]uint16, len(text))
	n, err := windows.MultiByteToWideChar(windows.GetACP(), 0, &[]byte(text)[0], int32(len(text)), &wide[0], int32(len(wide)))
	if err != nil {
		return text
	}
	return windows.UTF16ToString(wide[:n])
}
