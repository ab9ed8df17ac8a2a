// A 32-bit program that needs no 32-bit C library to build.
void _start(void) {
  enum { kPause = 29 };
  for (;;) {
    int call = kPause;
    __asm__ volatile("int $0x80" : "+a"(call));
  }
}
