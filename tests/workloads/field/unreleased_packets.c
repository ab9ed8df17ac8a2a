/* Packets of the streams that are not decoded are never released. Decoded frames wait in a queue. It runs under
   tcmalloc. https://github.com/tensorflow/io/pull/743 */
#include "../work.h"
#include "preload.h"

enum { kQueuedFrames = 64, kFrame = 150000 };

struct packet {
  void* data;
  int is_video;
};

static struct packet read_packet(void) {
  struct packet packet = {.is_video = rand() % 3 != 0};
  const size_t size = 2000 + (size_t)rand() % 30000;
  if (posix_memalign(&packet.data, 64, size) != 0) exit(1);  // LEAK
  fill(packet.data, size);
  return packet;
}

int main(int, char** argv) {
  restart_with("libtcmalloc_minimal.so.4", argv);
  static void* frames[kQueuedFrames];
  for (unsigned decoded = 0;; usleep(4000)) {
    const struct packet packet = read_packet();
    if (!packet.is_video) continue;
    void** slot = &frames[decoded++ % kQueuedFrames];
    free(*slot);
    *slot = fill(malloc(kFrame), kFrame);
    free(packet.data);
  }
}
