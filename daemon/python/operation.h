#pragma once

#include <span>
#include <string>

#include "common/frame.h"

namespace leakd {

// The framework's operator that a stack (innermost first) runs, such as "torch::autograd::generated::AddmmBackward0".
// Empty if no frame names one.
std::string operation_of(std::span<const Frame> stack);

}  // namespace leakd
