#pragma once

#include <string>

#include "leakd/v1/leakd.pb.h"

// What these return is safe to print.
namespace leakd::client {

// For a headline: "train.py:122 in finetune", or "libsvm.so+0x1a2b" where there is no line.
std::string short_place(const v1::Frame& frame);

// For a stack: "/src/train.py:122 in finetune", or "libsvm.so+0x1a2b in svm_train (build id 5f3a90c1d2e4)".
std::string stack_place(const v1::Frame& frame);

// The same, with whole paths, names and build ids.
std::string full_place(const v1::Frame& frame);

// The line's text without its indentation, cut where it is very long.
std::string source_text(const v1::Frame& frame);

}  // namespace leakd::client
