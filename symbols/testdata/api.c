int counter = 42;
const int table[2] = {3, 4};
int add(int a, int b) { return a + b; }
int secret(void) { return 7; }
int implementation(void) { return 8; }
int setup(void) { return 9; }
