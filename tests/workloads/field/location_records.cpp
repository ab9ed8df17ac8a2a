// A vector is only ever appended to, though its entries are invalidated. It is long between two doublings.
// https://github.com/charmplusplus/charm/issues/1961
#include <array>
#include <string>
#include <thread>
#include <vector>

#include "../work.h"

struct Record {
  bool valid = true;
  std::array<double, 15> loads{};
};

int main() {
  std::vector<Record> records;
  for (size_t step = 0;; ++step) {
    for (int object = 0; object < 200; ++object) {
      std::string message(3000, 'm');
      fill(message.data(), 1);
      if (!records.empty()) records.back().valid = false;
      records.emplace_back();  // LEAK
    }
    fill(&records.back().loads, 8);
    std::this_thread::sleep_for(std::chrono::milliseconds(step < 1500 ? 0 : 20));  // it has run for a while
  }
}
