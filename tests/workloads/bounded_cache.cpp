// A cache fills for 8 s, then evicts at random.
#include <random>
#include <thread>
#include <vector>

int main() {
  std::vector<std::vector<char>> cache(2000);
  std::minstd_rand random;
  for (size_t step = 0;; ++step) {
    const size_t slot = step < cache.size() ? step : random() % cache.size();
    cache[slot] = std::vector<char>(50'000, 1);
    std::this_thread::sleep_for(std::chrono::milliseconds(4));
  }
}
