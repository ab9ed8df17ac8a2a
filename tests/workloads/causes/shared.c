/* Run it with a /dev/shm and an IPC namespace of its own, as what it leaves outlives it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <sys/shm.h>
#include <unistd.h>

#include "steps.h"

enum { kSize = 200 << 10, kStepsApart = 5 };

static char data[kSize];

/* Never mapped, so no counter of the process shows it. */
static void descriptor(bool fixed) {
  const int file = memfd_create("frame", 0);  // descriptor
  if (write(file, data, kSize) != kSize) exit(1);
  if (fixed) close(file);
}

static void left_file(bool fixed) {
  static int number;
  char name[32];
  snprintf(name, sizeof name, "/frame%d", number++);
  const int file = shm_open(name, O_RDWR | O_CREAT, 0600);  // file
  if (ftruncate(file, kSize) != 0) exit(1);
  munmap(fill(mmap(NULL, kSize, PROT_WRITE, MAP_SHARED, file, 0), kSize), kSize);
  close(file);
  if (fixed) shm_unlink(name);
}

static void segment(bool fixed) {
  const int id = shmget(IPC_PRIVATE, kSize, 0600);  // segment
  shmdt(fill(shmat(id, NULL, 0), kSize));
  if (fixed) shmctl(id, IPC_RMID, NULL);
}

/* The one page that stays mapped keeps them all. */
static void anonymous(bool fixed) {
  char* frame = mmap(NULL, kSize, PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);  // anonymous
  munmap(fill(frame, kSize), fixed ? kSize : kSize - 4096);
}

int main(int, char** argv) {
  const bool fixed = is(argv[2], "fixed");
  for (long step = 0; await_step(); ++step) {
    const int passing = memfd_create("passing", 0);
    if (write(passing, data, kSize) != kSize || close(passing) != 0) return 1;
    if (step % kStepsApart != 0) continue;
    if (is(argv[1], "descriptor")) descriptor(fixed);
    if (is(argv[1], "file")) left_file(fixed);
    if (is(argv[1], "segment")) segment(fixed);
    if (is(argv[1], "anonymous")) anonymous(fixed);
  }
}
