#pragma once

#include <string>
#include <vector>

namespace berth::cli {

// Does what the words after the program's name say, and gives the exit code.
int Main(std::vector<std::string> words);

}  // namespace berth::cli
