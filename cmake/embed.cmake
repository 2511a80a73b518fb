# cmake -DROOT=FOLDER -DFILES=A;B -DOUTPUT=FILE.cc -P embed.cmake
# Writes the definition of EmbeddedFiles(), with the files that are named from ROOT.

set(entries "")
foreach(path ${FILES})
  file(READ ${ROOT}/${path} hex HEX)
  string(REGEX REPLACE "(..)" "\\\\x\\1" bytes "${hex}")
  file(SIZE ${ROOT}/${path} size)
  file(SHA256 ${ROOT}/${path} digest)
  string(APPEND entries "{\"${path}\", \"${digest}\", {\"${bytes}\", ${size}}},\n")
endforeach()

file(WRITE ${OUTPUT} "// Written by cmake/embed.cmake.
#include \"embedded/files.h\"

// NOLINTBEGIN
std::span<const berth::EmbeddedFile> berth::EmbeddedFiles() {
  static constexpr EmbeddedFile kFiles[] = {
${entries}};
  return kFiles;
}
// NOLINTEND
")
