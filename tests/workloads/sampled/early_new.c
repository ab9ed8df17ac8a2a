// A library whose constructor calls C++'s operator new, and only then malloc.
#include "../work.h"

void* _Znwm(size_t size);

__attribute__((constructor)) static void start(void) {
  fill(_Znwm(8), 8);
  scratch(8);
}
