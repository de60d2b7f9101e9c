int core_base(void);

/* C++ would reject the name "class". */
int features_c(void) {
  int class = ONLY_C;
  return core_base() + class;
}
