#include "work.h"

void sgd_update(int weights) { scratch(weights * sizeof(float)); }

void adam_update(int weights) {
  const size_t size = weights * sizeof(float);
  float* mean = calloc(weights, sizeof(float));
  float* variance = calloc(weights, sizeof(float));  // LEAK
  fill(variance, size);
  free(fill(mean, size));
}
