#include "client/commands.h"
#include "client/options/arguments.h"

int main(int argc, char** argv) {
  const auto arguments = leakd::client::parse_arguments(argc, argv);
  return arguments ? leakd::client::run(*arguments) : arguments.error();
}
