#include "compiler/schedule/Schedule.h"

#include <fmt/ranges.h>

using namespace mlir;

namespace attile {

constexpr StringLiteral kScheduleAttr = "warp.schedule";
constexpr int64_t kLargestTile = 4096;
/// Tells an axis from a setting of the same name.
constexpr StringLiteral kSizeSuffix = ".size";

ArrayRef<GridSchedule::Setting> GridSchedule::settings() {
  static constexpr Setting kSettings[] = {
      {"warpgroups", &GridSchedule::warpgroups, 1, 4, "groups of 128 threads that hold tiles"},
      {"cores", &GridSchedule::cores, 0, 1, "16-bit and 8-bit products run on the tensor cores"},
      {"stages", &GridSchedule::stages, 0, 8,
       "tiles of a loop fetched ahead; 0 for no copy engine"},
      {"prefetch", &GridSchedule::prefetch, 1, 2, "grid points whose own tiles are fetched ahead"},
      {"hold", &GridSchedule::hold, 0, 1, "a left operand that a loop reuses stays in registers"},
      {"overlap", &GridSchedule::overlap, 0, 2,
       "products run beside the next tile's work (1), and the next grid point's (2)"},
      {"turns", &GridSchedule::turns, 0, 1, "warpgroups take turns at the tensor cores"},
      {"eager", &GridSchedule::eager, 0, 1,
       "a product that only the next tile needs starts as soon as its operands are ready"},
      {"tensorize", &GridSchedule::tensorize, 0, 1, "softmaxes are tensorized"},
      {"send", &GridSchedule::send, 0, 16,
       "panels through which a warp sends results to the copy engine; 0 for plain stores"},
      {"assist", &GridSchedule::assist, 0, 3,
       "so many warpgroups of producers also gather rows, and widen or transpose 8-bit tiles"},
      {"across", &GridSchedule::across, 0, 1,
       "warpgroups hold the same rows, and share out whole axes of more than 256 columns"},
      {"pack", &GridSchedule::pack, 0, 1, "heads that share an operand become rows of one tile"},
      {"split", &GridSchedule::split, 0, 65536,
       "loops are cut into parts, so as to keep this many blocks busy; 0 for whole loops"}};
  return kSettings;
}

static const GridSchedule::Setting *findSetting(StringRef name) {
  const auto *setting =
      llvm::find_if(GridSchedule::settings(), [&](auto &it) { return it.name == name; });
  return setting == GridSchedule::settings().end() ? nullptr : setting;
}

std::string GridSchedule::keyOf(StringRef axis) {
  return findSetting(axis) ? (axis + kSizeSuffix).str() : axis.str();
}

std::string GridSchedule::str() const {
  llvm::SmallVector<std::string> parts;
  for (const auto &[axis, size] : sizes)
    parts.push_back(fmt::format("{}={}", keyOf(axis), size));
  for (const Setting &setting : settings())
    parts.push_back(fmt::format("{}={}", setting.name.data(), this->*setting.field));
  return llvm::join(parts, ",");
}

llvm::Error GridSchedule::set(StringRef text) {
  for (StringRef part : llvm::split(text, ',')) {
    if (part.trim().empty())
      continue;
    StringRef name = part.split('=').first.trim(), digits = part.split('=').second.trim();
    const Setting *setting = findSetting(name);
    const int64_t least = setting ? setting->least : 1,
                  most = setting ? setting->most : kLargestTile;
    int64_t value = 0;
    if (digits.getAsInteger(10, value) || value < least || value > most)
      return llvm::createStringError(
          fmt::format("bad schedule setting '{}'; write {}=N, with N from {} to {}", part.str(),
                      name.str(), least, most));
    name.consume_back(kSizeSuffix);
    (setting ? this->*setting->field : sizes[name.str()]) = value;
  }
  return llvm::Error::success();
}

/// The registers that a launch gets, for each thread of one warpgroup. They come in eights.
static int64_t registerPool(int64_t warpgroups) { return 512 / warpgroups / 8 * 8 * warpgroups; }

int64_t GridSchedule::registers() const {
  constexpr int64_t kMost = 255;
  const int64_t producers = hasProducers() ? producerGroups() : 0;
  const int64_t pool = registerPool(warpgroups + producers) - producers * (assist ? 32 : 24);
  return std::min(pool / warpgroups / 8 * 8, kMost);
}

int64_t GridSchedule::producerRegisters() const {
  const int64_t left =
      registerPool(warpgroups + producerGroups()) - warpgroups * llvm::alignTo(registers(), 8);
  return left / producerGroups() / 8 * 8;
}

std::string Schedule::str() const {
  return llvm::join(llvm::map_range(grids, [](const GridSchedule &grid) { return grid.str(); }),
                    ";");
}

void attachSchedule(Operation *op, const GridSchedule &schedule) {
  op->setAttr(kScheduleAttr, StringAttr::get(op->getContext(), schedule.str()));
}

GridSchedule scheduleOf(Operation *op) {
  GridSchedule schedule;
  while (op && !op->hasAttr(kScheduleAttr))
    op = op->getParentOp();
  if (op)
    if (llvm::Error error = schedule.set(op->getAttrOfType<StringAttr>(kScheduleAttr)))
      op->emitError(llvm::toString(std::move(error)));
  return schedule;
}

} // namespace attile
