#pragma once

#include <string>

namespace CLI {
class App;
}

// What is derived from the definition of the command line.
namespace leakd::client {

std::string man_page(const CLI::App& app);
std::string bash_completion(const CLI::App& app);
std::string zsh_completion(const CLI::App& app);

}  // namespace leakd::client
