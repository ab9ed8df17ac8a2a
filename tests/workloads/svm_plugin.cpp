#include <numeric>
#include <vector>
#include "work.h"

namespace {
struct Model {
  explicit Model(int rows) : coefficients(rows, 1.0) {}
  std::vector<double> coefficients;
};
}  // namespace

extern "C" double svm_train(int rows) {
  std::vector<float> kernel_cache(rows * 4, 1.0F);
  fill(kernel_cache.data(), 1);
  auto* model = new Model(rows);  // LEAK
  fill(model->coefficients.data(), 1);
  return std::reduce(model->coefficients.begin(), model->coefficients.end());
}
