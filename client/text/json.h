#pragma once

#include <google/protobuf/message.h>

#include <string>

namespace leakd::client {

enum class Layout { kIndented, kOneLine };

// Protobuf JSON with the .proto's field names, and with default values, so that a verdict is always there.
// It ends in a newline.
std::string to_json(const google::protobuf::Message& message, Layout layout);

}  // namespace leakd::client
