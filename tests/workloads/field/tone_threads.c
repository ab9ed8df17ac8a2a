/* Each tone is played by a new C11 thread, which is joined only if it is still running when the tone is stopped.
   https://github.com/baresip/baresip/issues/2549 */
#include <stdatomic.h>
#include <threads.h>
#include <unistd.h>

#include "../work.h"

struct player {
  thrd_t thread;
  atomic_int running;
};

static int play(void* argument) {
  struct player* player = argument;
  short samples[24000];
  fill(samples, sizeof samples);
  scratch(8000);
  player->running = 0;
  return 0;
}

int main(void) {
  for (;;) {
    struct player* player = calloc(1, sizeof *player);
    player->running = 1;
    if (thrd_create(&player->thread, play, player) != thrd_success) return 1;  // LEAK
    usleep(30000);
    if (player->running) thrd_join(player->thread, NULL);
    free(player);
  }
}
