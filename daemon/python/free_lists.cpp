#include "daemon/python/free_lists.h"

#include <algorithm>
#include <array>

#include "daemon/python/remote_memory.h"

namespace leakd {
namespace {

using namespace std::string_view_literals;

constexpr std::array kAlwaysListed{"float"sv,
                                   "tuple"sv,
                                   "list"sv,
                                   "dict"sv,
                                   "slice"sv,
                                   "frame"sv,
                                   "Context"sv,
                                   "_contextvars.Context"sv,
                                   "method"sv,
                                   "builtin_function_or_method"sv,
                                   "async_generator_asend"sv,
                                   "async_generator_wrapped_value"sv};
constexpr std::array kListedFrom14{"int"sv,           "complex"sv,       "range"sv, "range_iterator"sv,
                                   "list_iterator"sv, "tuple_iterator"sv};

}  // namespace

bool may_pass_through_free_list(const Target& target, const Interpreter& interpreter, uint64_t block, uint64_t size) {
  const auto words = target.read<std::array<uint64_t, 6>>(block).value_or({});
  // The type is the object's second word. The collector's header may come first, and a managed dict before that.
  for (const size_t at : {1, 3, 5}) {
    if (!python_is_live(words[at - 1]) || words[at] == 0) continue;
    const uint64_t name_address = read_pointer(target, words[at] + interpreter.offsets.type_name);
    const std::string name = read_c_string(target, name_address, 128);
    if (std::ranges::contains(kAlwaysListed, name)) return true;
    if (interpreter.minor >= 14 && std::ranges::contains(kListedFrom14, name)) return true;
    if (name == "str" || name == "bytes") return false;
  }
  const uint64_t smallest_keys_of_dict = interpreter.minor >= 11 ? 120 : 168;
  return size == smallest_keys_of_dict;
}

}  // namespace leakd
