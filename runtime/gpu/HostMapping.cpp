#include "runtime/gpu/HostMapping.h"

#include <algorithm>

namespace attile::runtime {

HostMapping::HostMapping(const cuda::Driver &driver, std::vector<Extent> extents) : driver(driver) {
  std::ranges::sort(extents, {}, &Extent::begin);
  for (const Extent &extent : extents) {
    if (!registered.empty() && extent.begin < registered.back().end)
      registered.back().end = std::max(registered.back().end, extent.end);
    else if (extent.size() > 0)
      registered.push_back(extent);
  }
  for (const Extent &extent : registered)
    driver.memHostRegister(extent.begin, extent.size(), cuda::kPortableAndMapped);
}

HostMapping::~HostMapping() {
  for (const Extent &extent : registered)
    driver.memHostUnregister.attempt(extent.begin);
}

} // namespace attile::runtime
