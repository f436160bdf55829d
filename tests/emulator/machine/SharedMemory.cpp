#include "machine/SharedMemory.h"

#include "Fault.h"

namespace attile::emulator {
namespace {

bool overwrites(Access::Kind kind) { return kind == Access::Write || kind == Access::BulkWrite; }
bool modifies(Access::Kind kind) { return overwrites(kind) || kind == Access::Atomic; }
bool readsAsynchronously(Access::Kind kind) {
  return kind == Access::MmaRead || kind == Access::BulkRead;
}

bool conflict(Access::Kind a, Access::Kind b) {
  return (modifies(a) || modifies(b)) && !(a == Access::Atomic && b == Access::Atomic);
}

const char *nameOf(Access::Kind kind) {
  constexpr const char *names[] = {"read",  "write",      "atomic access",
                                   "wgmma", "bulk store", "bulk load"};
  return names[kind];
}

std::string describe(const Access &access) {
  return text("the {} by warp {} at PTX line {}", nameOf(access.kind), access.warp, access.line);
}

[[noreturn, gnu::cold]] void failRace(uint32_t address, const Access &earlier, const Access &now) {
  const char *missing =
      earlier.kind == Access::BulkWrite  ? "a wait for that phase of its mbarrier"
      : earlier.kind == Access::MmaRead  ? "a wgmma.wait_group, or a barrier after it,"
      : earlier.kind == Access::BulkRead ? "a cp.async.bulk.wait_group, or a barrier after it,"
                                         : "a barrier";
  fail(Status::LaunchFailed,
       "race on shared memory at {:#x}: this {} may overtake {}; {} is missing", address,
       nameOf(now.kind), describe(earlier), missing);
}

/// The rules for reading through the asynchronous proxy what `earlier` wrote.
void checkAsynchronousRead(uint32_t address, const Access &earlier, const Access &now,
                           const Clock &clock) {
  if (earlier.kind != Access::BulkWrite && clock.fenced[earlier.warp] < earlier.time)
    fail(Status::LaunchFailed,
         "missing fence.proxy.async between {} and this {} of shared memory at {:#x}",
         describe(earlier), nameOf(now.kind), address);
  if (earlier.span && now.span && earlier.span != now.span)
    fail(Status::LaunchFailed,
         "wrong swizzle: this {} reads shared memory at {:#x} with a span of {} bytes, but {} used "
         "{}",
         nameOf(now.kind), address, now.span, describe(earlier), earlier.span);
}

} // namespace

void SharedMemory::reset(uint32_t bytes) {
  data.resize(bytes);
  poison(data.data(), bytes);
  history.resize((bytes + kChunkBytes - 1) / kChunkBytes);
  for (std::vector<Access> &accesses : history)
    accesses.clear();
}

uint8_t *SharedMemory::touch(uint32_t address, unsigned bytes, Access access, const Clock &clock) {
  const uint64_t offset = static_cast<uint32_t>(address - kSharedStart);
  if (offset + bytes > data.size())
    fail(Status::IllegalAddress, "stray access: {} bytes at offset {} of {} bytes of shared memory",
         bytes, static_cast<int32_t>(offset), data.size());
  access.bytes = ((1u << bytes) - 1) << offset % kChunkBytes;

  std::vector<Access> &accesses = history[offset / kChunkBytes];
  bool merged = false, emptied = false;
  for (Access &earlier : accesses) {
    if ((earlier.bytes & access.bytes) && conflict(earlier.kind, access.kind)) {
      if (clock.done[earlier.agent] < earlier.time)
        failRace(address, earlier, access);
      if (readsAsynchronously(access.kind))
        checkAsynchronousRead(address, earlier, access, clock);
    }
    // An access stands in for the earlier ones that are ordered before it.
    const bool alike = earlier.agent == access.agent && earlier.kind == access.kind;
    if (alike && earlier.time == access.time && earlier.line == access.line) {
      earlier.bytes |= access.bytes;
      merged = true;
    } else if (overwrites(access.kind) || (alike && earlier.time <= access.time)) {
      earlier.bytes &= ~access.bytes;
      emptied |= !earlier.bytes;
    }
  }
  if (emptied)
    std::erase_if(accesses, [](const Access &earlier) { return !earlier.bytes; });
  if (!merged)
    accesses.push_back(access);
  return &data[offset];
}

uint8_t *SharedMemory::land(uint32_t address, uint32_t time) {
  const uint32_t offset = address - kSharedStart;
  history[offset / kChunkBytes].front().time = time; // Any access since would have faulted.
  return &data[offset];
}

} // namespace attile::emulator
