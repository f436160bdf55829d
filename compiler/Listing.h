// The text of every stage of one compilation, with the source lines behind each of its lines.
#pragma once

#include "compiler/Specialization.h"

namespace attile {

struct Listing {
  struct Place {
    size_t file;
    unsigned line;

    auto operator<=>(const Place &) const = default;
  };
  /// A place, then the calls through which it was inlined.
  using Origin = std::vector<Place>;

  struct File {
    std::string name, text;
    unsigned firstLine;
  };

  struct Text {
    std::vector<std::string> lines;
    /// For each line, which of `origins` it has.
    std::vector<size_t> origins;
    /// Why there are no lines, such as a missing disassembler.
    std::string problem;
  };

  /// The kernel's own file, and those that it inlines.
  std::vector<File> files;
  /// The first is empty.
  std::vector<Origin> origins;
  /// In the order of `Stage`.
  std::vector<Text> stages;
};

Listing listStages(const Specialization &specialization, const Schedule &schedule,
                   const Target &target);

} // namespace attile
