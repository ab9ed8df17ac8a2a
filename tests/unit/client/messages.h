#pragma once

#include <gmock/gmock.h>
#include <google/protobuf/text_format.h>

#include <string>

namespace leakd::client {

template <typename Message>
Message parsed(const std::string& text) {
  Message message;
  EXPECT_TRUE(google::protobuf::TextFormat::ParseFromString(text, &message));
  return message;
}

// Sets every string in the message, and in one element of each of its lists, so that no new field is forgotten.
inline void poison(google::protobuf::Message& message, const std::string& text = "\x1b[2J") {
  using Field = google::protobuf::FieldDescriptor;
  const auto& access = *message.GetReflection();
  for (int index = 0; index < message.GetDescriptor()->field_count(); ++index) {
    const Field* field = message.GetDescriptor()->field(index);
    if (field->cpp_type() == Field::CPPTYPE_STRING) {
      field->is_repeated() ? access.AddString(&message, field, text) : access.SetString(&message, field, text);
    } else if (field->cpp_type() == Field::CPPTYPE_MESSAGE) {
      poison(field->is_repeated() ? *access.AddMessage(&message, field) : *access.MutableMessage(&message, field),
             text);
    }
  }
}

}  // namespace leakd::client
