// A leak beside a full queue whose entries outlive any capture.
#include <unistd.h>
#include "work.h"

enum { kDepth = 8000, kBatch = 50000, kReceipt = 12000 };

/* Batches wait 80 s, so every one that is born in a capture outlives it. */
int main(void) {
  static void* queue[kDepth];
  for (long step = 0;; ++step) {
    free(queue[step % kDepth]);
    queue[step % kDepth] = fill(malloc(kBatch), kBatch);
    if (step < kDepth) continue;
    void* receipt = malloc(kReceipt);  // LEAK
    fill(receipt, kReceipt);
    usleep(10000);
  }
}
