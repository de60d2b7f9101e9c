// This stands in for the part of MSVC's C runtime that is linked into each DLL.
// The rest is the Universal C Runtime, which wine has.
#pragma comment(lib, "kernel32")
#pragma comment(lib, "math")
#pragma comment(lib, "ntdll")
#pragma comment(lib, "ucrt")

typedef void (*function)(void);

// The linker sorts these sections by name, so every constructor lies between the two.
#pragma section(".CRT$XCA", read)
#pragma section(".CRT$XCZ", read)
__declspec(allocate(".CRT$XCA")) static const function first_constructor[1];
__declspec(allocate(".CRT$XCZ")) static const function last_constructor[1];

static function destructors[64];
static int destructor_count;

int atexit(function destructor) {
  destructors[destructor_count++] = destructor;
  return 0;
}

int _DllMainCRTStartup(void *module, unsigned reason, void *reserved) {
  enum { DETACH, ATTACH };
  for (const function *f = first_constructor; reason == ATTACH && f != last_constructor; f++) {
    if (*f) (*f)();
  }
  while (reason == DETACH && destructor_count > 0) {
    destructors[--destructor_count]();
  }
  return 1;
}

// Thread-local variables lie between these two in the same way.
#pragma section(".tls", read, write)
#pragma section(".tls$ZZZ", read, write)
__declspec(allocate(".tls")) char _tls_start;
__declspec(allocate(".tls$ZZZ")) char _tls_end;
unsigned _tls_index;
const struct {
  void *start, *end, *index, *callbacks;
  unsigned zeros, flags;
} _tls_used = {&_tls_start, &_tls_end, &_tls_index};

// These guard the initialisation of a function's static variable, for one thread only.
__declspec(thread) int _Init_thread_epoch = -2147483647 - 1;
void _Init_thread_header(int *guard) { *guard = *guard ? *guard : -1; }
void _Init_thread_footer(int *guard) { *guard = _Init_thread_epoch; }

// The stack is not checked.
unsigned long long __security_cookie;
__attribute__((naked)) void __security_check_cookie(void) { __asm__("ret"); }
int __GSHandlerCheck(void) { return 1; }

int _fltused;
