// A map gains a key for each step, through several inlined library frames.
#include <map>
#include <string>
#include <thread>
#include <vector>
#include "work.h"

int main() {
  std::map<std::string, std::vector<float>> metrics;
  for (long step = 0;; ++step) {
    for (int layer = 0; layer < 50; ++layer) {
      std::vector<float> gradient(2000, 1.0F);
      fill(gradient.data(), 1);
      const auto name = "gradient/step_" + std::to_string(step) + "/layer_" + std::to_string(layer);
      metrics[name].assign(gradient.begin(), gradient.begin() + 100);  // LEAK
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}
