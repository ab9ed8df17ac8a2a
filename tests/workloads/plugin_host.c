// A library loaded with dlopen keeps its model after each call, in steps 2.5 s apart.
#include <dlfcn.h>
#include <unistd.h>
#include "work.h"

int main(int argc, char** argv) {
  void* plugin = argc == 2 ? dlopen(argv[1], RTLD_NOW | RTLD_LOCAL) : NULL;
  if (!plugin) return 1;
  double (*train)(int) = (double (*)(int))dlsym(plugin, "svm_train");
  for (;;) {
    train(1 << 20);
    for (int i = 0; i < 100; ++i) {
      scratch(1 << 20);
      usleep(25000);
    }
  }
}
