// Short-lived loader threads lose a path buffer for each image.
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>
#include "work.h"

static char* label_path(int image) {
  char* path = malloc(4096);  // LEAK
  fill(path, 4096);
  snprintf(path, 4096, "labels/%d.txt", image);
  return path;
}

static void* load_batch(void* unused) {
  for (int image = 0; image < 8; ++image) {
    char* pixels = fill(malloc(60000), 60000);
    pixels[0] = label_path(image)[7];
    free(fill(pixels, 1));
  }
  return unused;
}

int main(void) {
  fill(malloc(40 << 20), 40 << 20); /* the weights: large, allocated once, harmless */
  for (;;) {
    pthread_t loaders[2];
    for (int i = 0; i < 2; ++i) pthread_create(&loaders[i], NULL, load_batch, NULL);
    for (int i = 0; i < 2; ++i) pthread_join(loaders[i], NULL);
    usleep(20000);
  }
}
