// Gives back 60 MB through several forms of delete, and keeps 20 MB.
#include <unistd.h>

#include <new>
#include <vector>

#include "../work.h"

struct alignas(128) Tile {
  char bytes[1024];
};

int main() {
  fill(malloc(4 << 20), 1);
  for (int turn = 0; turn < 20000; ++turn) {
    delete static_cast<Tile*>(fill(new Tile, 1));
    delete[] static_cast<char*>(fill(new (std::nothrow) char[1000], 1));
    fill(std::vector<char>(1000).data(), 1);
    fill(new char[1000], 1);  // LEAK
    if (turn % 1000 == 0) usleep(5000);
  }
}
