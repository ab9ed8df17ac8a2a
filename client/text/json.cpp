#include "client/text/json.h"

#include <google/protobuf/util/json_util.h>

#include <tuple>

namespace leakd::client {

std::string to_json(const google::protobuf::Message& message, Layout layout) {
  google::protobuf::util::JsonPrintOptions options;
  options.add_whitespace = layout == Layout::kIndented;
  options.always_print_primitive_fields = true;
  options.preserve_proto_field_names = true;
  std::string text;
  // It fails only on an Any or a time outside years 1 to 9999, and the daemon sends neither.
  std::ignore = google::protobuf::util::MessageToJsonString(message, &text, options);
  if (!text.ends_with('\n')) text += '\n';
  return text;
}

}  // namespace leakd::client
