// A base class has no virtual destructor, so the pixels of a derived one stay. It runs under jemalloc.
// https://github.com/FLIF-hub/FLIF/issues/184
#include <cstdint>
#include <memory>
#include <thread>
#include <vector>

#include "../work.h"
#include "preload.h"

struct Plane {
  virtual void clear() = 0;
  static void operator delete(void* plane) { ::operator delete(plane); }  // unsized, as before C++14
};

struct BytePlane : Plane {
  explicit BytePlane(size_t size) : pixels(size) {}  // LEAK
  void clear() override { fill(pixels.data(), pixels.size()); }
  std::vector<uint8_t> pixels;
};

int main(int, char** argv) {
  restart_with("libjemalloc.so.2", argv);
  for (;;) {
    const size_t size = (64 + rand() % 128) * (64 + rand() % 128);
    std::vector<int32_t> residuals(size, 1);
    fill(residuals.data(), 1);
    for (int channel = 0; channel < 3; ++channel) {
      std::unique_ptr<Plane> plane = std::make_unique<BytePlane>(size);
      plane->clear();
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(30));
  }
}
