// Preloaded, it takes the thread-specific keys that glibc keeps in the thread block itself.
#include <pthread.h>

__attribute__((constructor)) static void take_keys(void) {
  pthread_key_t key;
  for (int taken = 0; taken < 40; ++taken) pthread_key_create(&key, NULL);
}
