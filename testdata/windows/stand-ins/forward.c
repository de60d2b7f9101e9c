// This program runs COMMAND with its own arguments. Where cl reads and writes names in
// the system's code page, clang uses UTF-8, so it translates those.
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <windows.h>

enum { LONGEST = 1 << 15 };

static void append_file(wchar_t *command, const char *name) {
  static char options[LONGEST];
  fgets(options, LONGEST, fopen(name, "r"));
  options[strcspn(options, "\n")] = 0;
  MultiByteToWideChar(CP_ACP, 0, options, -1, command + wcslen(command), LONGEST / 2);
}

// translate_name rewrites a #line directive, in which clang spells each byte of UTF-8 in octal.
static void translate_name(char *line) {
  static wchar_t wide[LONGEST];
  char *to = line;
  for (const char *from = line; *from; from++) {
    unsigned byte = *from;
    if (from[0] == '\\' && from[1] == '\\') {
      *to++ = *from++;
    } else if (sscanf(from, "\\%3o", &byte) == 1) {
      from += 3;
    }
    *to++ = byte;
  }
  *to = 0;
  MultiByteToWideChar(CP_UTF8, 0, line, -1, wide, LONGEST);
  WideCharToMultiByte(CP_ACP, 0, wide, -1, line, LONGEST, NULL, NULL);
}

int main(int argc, char **argv) {
  static wchar_t command[LONGEST] = L"" COMMAND " ";
  const wchar_t *arguments = GetCommandLineW();
  int skipped = 1;
  if (argc > 1 && argv[1][0] == '@') {
    append_file(command, argv[1] + 1);
    skipped++;
  }
  for (int quoted = 0; *arguments && skipped; arguments++) {
    quoted ^= *arguments == L'"';
    skipped -= *arguments == L' ' && !quoted;
  }
  wcscat(wcscat(command, L" "), arguments);

  int pipe[2];
  _pipe(pipe, LONGEST, _O_BINARY);
  STARTUPINFOW startup = {sizeof startup, .dwFlags = STARTF_USESTDHANDLES};
  startup.hStdOutput = (HANDLE)_get_osfhandle(pipe[1]);
  startup.hStdError = GetStdHandle(STD_ERROR_HANDLE);
  PROCESS_INFORMATION child;
  if (!CreateProcessW(NULL, command, NULL, NULL, TRUE, 0, NULL, NULL, &startup, &child)) {
    fprintf(stderr, "cannot run %ls\n", command);
    return 1;
  }
  close(pipe[1]);

  static char line[LONGEST];
  FILE *output = fdopen(pipe[0], "rb");
  _setmode(1, _O_BINARY);
  while (fgets(line, LONGEST, output)) {
    if (strncmp(line, "#line", 5) == 0) {
      translate_name(line);
    }
    fputs(line, stdout);
  }
  DWORD status;
  WaitForSingleObject(child.hProcess, INFINITE);
  GetExitCodeProcess(child.hProcess, &status);
  return status;
}
