// Lends CPU tensors to the emulator, which refuses any memory that its driver was not told about.
#pragma once

#include "runtime/Views.h"
#include "runtime/gpu/Driver.h"

#include <mutex>
#include <vector>

namespace attile::runtime {

class HostMapping {
public:
  /// `extents` may overlap or be empty.
  HostMapping(const cuda::Driver &driver, std::vector<Extent> extents);
  ~HostMapping();

private:
  /// Calls on two threads may share a tensor, and memory cannot be registered twice.
  static inline std::mutex mutex;
  std::scoped_lock<std::mutex> lock{mutex};
  const cuda::Driver &driver;
  std::vector<Extent> registered;
};

} // namespace attile::runtime
