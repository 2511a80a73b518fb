#pragma once

// What berth-shim does inside containers, where nothing can be expected of the image.

#include <csignal>
#include <optional>
#include <span>
#include <string>

namespace berth::shim {

inline constexpr const char* kToolUsage =
    "usage: berth-shim unpack DIR [--then FILE]   unpack a gzipped tar from standard input\n"
    "       berth-shim await FILE                 wait until FILE exists\n"
    "       berth-shim signal NUMBER              signal every process that handles it\n"
    "       berth-shim install DIR                copy Berth's agent there, to run in any image\n"
    "       berth-shim gang CARD DIR RANK WORD...  start processes for a gang, and on rank 0 "
    "these\n"
    "       berth-shim -- COMMAND...              run it, as a container's first process\n";

// Tells a container's first process that the others have been asked to stop, so that it waits for
// them all. Other inits pass it on, to a command that ignores it.
inline constexpr int kStoppingSignal = SIGURG;

// The exit code, or nothing if the first of `words` names no tool.
std::optional<int> RunTool(std::span<const std::string> words);

}  // namespace berth::shim
