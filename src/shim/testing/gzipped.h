#pragma once

// Archives for tests and for the fuzzer.

#include <sys/mman.h>
#include <unistd.h>
#include <zlib.h>

#include <string_view>

#include "base/check.h"
#include "base/files.h"

namespace berth::shim {

// A file in memory that holds `bytes` gzipped, open at its start.
inline Fd Gzipped(std::string_view bytes) {
  Fd file(memfd_create("archive", MFD_CLOEXEC));
  gzFile writer = gzdopen(dup(file.get()), "wb");
  gzwrite(writer, std::to_address(bytes.begin()), bytes.size());
  BERTH_CHECK(gzclose(writer) == Z_OK && lseek(file.get(), 0, SEEK_SET) == 0);
  return file;
}

}  // namespace berth::shim
