int core_base(void) { return 100; }
