// usage: spike [SIGNAL]
// Holds 200 MiB for an instant, between two calm stretches. Then it exits with 7, or sends itself the signal.
#include <signal.h>
#include <unistd.h>

#include "../work.h"

int main(int argc, char** argv) {
  fill(malloc(10 << 20), 1);
  usleep(300000);
  void* shards[50];
  for (int shard = 0; shard < 50; ++shard) shards[shard] = fill(malloc(4 << 20), 1);  // LEAK
  if (argc > 1) raise(atoi(argv[1]));
  for (int shard = 0; shard < 50; ++shard) free(shards[shard]);
  usleep(300000);
  return 7;
}
