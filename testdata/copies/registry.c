/* Notes with which module each kernel's handle is registered, which needs no GPU. */
static struct { void *module, *handle; } seen[256];
static int count;

void __real___cudaRegisterFunction(void *, void *, void *, void *, int, void *, void *, void *, void *, void *);

void __wrap___cudaRegisterFunction(void *module, void *handle, void *function, void *name, int limit,
                                   void *a, void *b, void *c, void *d, void *e) {
  seen[count].module = module;
  seen[count++].handle = handle;
  __real___cudaRegisterFunction(module, handle, function, name, limit, a, b, c, d, e);
}

/* Returns 1 for the first module to register anything, 2 for another, and 9 unless the handle is registered once. */
int module_of(void *handle) {
  int found = 9, times = 0;
  for (int i = 0; i < count; i++) {
    if (seen[i].handle != handle) continue;
    found = seen[i].module == seen[0].module ? 1 : 2;
    times++;
  }
  return times == 1 ? found : 9;
}
