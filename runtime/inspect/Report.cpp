// `CompileReport::str`: what `attile explain` prints.
#include "runtime/inspect/TileCensus.h"

#include <attile/kernel.h>
#include <fmt/ranges.h>
#include <llvm/ADT/StringExtras.h>

namespace attile {
namespace {

using runtime::TileCensus;

std::string indented(llvm::StringRef text) {
  std::string result;
  for (const llvm::StringRef line : llvm::split(text.rtrim('\n'), '\n'))
    result += ("  " + line + "\n").str();
  return result;
}

std::string describeSettings(llvm::ArrayRef<std::vector<Setting>> grids) {
  std::string text;
  for (auto [number, settings] : llvm::enumerate(grids)) {
    if (grids.size() > 1)
      text += fmt::format(" grid {} of {}\n", number + 1, grids.size());
    for (const Setting &setting : settings)
      text += fmt::format("  {:<14} {}\n", fmt::format("{}={}", setting.name, setting.value),
                          setting.meaning);
  }
  return text;
}

std::string describe(const TileMap &map) {
  const std::string head = fmt::format("\n{}: tiles of {}{}", map.place, map.rows,
                                       (map.rows.empty() ? "" : " by ") + map.columns);
  if (!map.problem.empty())
    return fmt::format("{} are not drawn: {}\n", head, map.problem);
  return fmt::format("{}\n  {:.1f}% skipped ({}), {:.1f}% partial ({}), {:.1f}% full ({}){}\n{}",
                     head, 100 * map.skipped, TileCensus::kSkipped, 100 * map.partial,
                     TileCensus::kPartial, 100 * map.full, TileCensus::kFull,
                     map.isSampled ? ", in a sample of the rows" : "",
                     indented(llvm::join(map.picture, "\n")));
}

} // namespace

std::string CompileReport::str() const {
  std::string text = fmt::format("{} for {}\nschedule: {}\n", kernel, arch, schedule);
  if (!tunedFor.empty())
    text += fmt::format("tuned for {}\n", tunedFor);
  text += describeSettings(settings) + "\n" + resources;
  for (const llvm::StringRef other : passedOver) {
    const auto [otherSchedule, reason] = other.split('\n');
    text += ("\npassed over " + otherSchedule + "\n" + indented(reason)).str();
  }
  text += remarks.empty() ? "\nno optimisation declined\n"
                          : fmt::format("\n{}\n", fmt::join(remarks, "\n"));
  for (const TileMap &map : tileMaps)
    text += describe(map);
  return text;
}

} // namespace attile
