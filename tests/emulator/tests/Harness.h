// Runs small PTX kernels through the emulator's driver API.
#pragma once

#include "driver/Api.h"

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <array>
#include <string>
#include <vector>

namespace attile::emulator {

struct alignas(64) EncodedMap {
  std::array<uint8_t, 128> bytes{};
};

struct Outcome {
  Status status = Status::Success;
  std::string report;
};

inline void PrintTo(const Outcome &outcome, std::ostream *out) {
  *out << "status " << static_cast<int>(outcome.status) << ": " << outcome.report;
}

MATCHER(succeeds, "") { return arg.status == Status::Success; }
MATCHER_P2(failsWith, status, pattern, "") {
  return arg.status == status && testing::Value(arg.report, testing::ContainsRegex(pattern));
}

/// Replaces every `from`, of which there must be one. This is how tests break a correct kernel.
std::string edit(std::string ptx, const std::string &from, const std::string &to);

class Emulator : public testing::Test {
protected:
  static constexpr unsigned kSeeds = 8, kSharedBytes = 40 * 1024;

  Emulator();
  ~Emulator() override;

  /// Lets kernels touch `values` until the test ends.
  template <class T>
  T *share(std::vector<T> &values) {
    return static_cast<T *>(share(values.data(), values.size() * sizeof(T)));
  }

  /// A map of a row-major matrix of 16-bit elements. `span` is 16 for no swizzle.
  EncodedMap matrixMap(std::vector<uint16_t> &matrix, unsigned columns, unsigned boxRows,
                       unsigned boxColumns, unsigned span);

  /// Runs `body` with registers %p0-7, %h0-7, %r0-31, %d0-15 and %f0-127. On entry %tx is the
  /// thread, %data is `data`, %mapA and %mapB point to `maps`, and %smem is shared memory.
  Outcome run(const std::string &body, unsigned threads, unsigned blocks = 1);

  /// Expects the same of every schedule.
  void expectAlways(const std::string &body, unsigned threads,
                    const testing::Matcher<Outcome> &matcher);

  static Outcome outcomeOf(Status status);

  void *data = nullptr;
  std::array<EncodedMap, 2> maps;
  unsigned seed = 0;

private:
  void *share(void *pointer, size_t bytes);

  std::vector<void *> registered;
};

} // namespace attile::emulator
