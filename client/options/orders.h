#pragma once

#include <array>
#include <string_view>

#include "leakd/v1/leakd.pb.h"

namespace leakd::client {

struct NamedOrder {
  std::string_view name;  // as --sort takes it
  v1::Order order;
  char key;
};

inline constexpr auto kOrders = std::to_array<NamedOrder>({
    {"worst", v1::ORDER_WORST, 'W'},
    {"memory", v1::ORDER_MEMORY, 'M'},
    {"gpu", v1::ORDER_GPU_MEMORY, 'G'},
    {"rate", v1::ORDER_RATE, 'R'},
    {"time", v1::ORDER_TIME_LEFT, 'T'},
    {"name", v1::ORDER_NAME, 'A'},
    {"user", v1::ORDER_USER, 'U'},
    {"pid", v1::ORDER_PID, 'N'},
});

}  // namespace leakd::client
