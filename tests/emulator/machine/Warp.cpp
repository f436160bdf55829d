#include "machine/Warp.h"

#include "Fault.h"
#include "machine/Block.h"

namespace attile::emulator {
namespace {

std::string locate(const Instruction &instruction) {
  return text("PTX line {} ({}{})", instruction.line, instruction.opcode,
              instruction.sourceLine ? text(", from source line {}", instruction.sourceLine) : "");
}

uint8_t *within(const char *space, uint8_t *data, uint64_t size, uint64_t offset, unsigned bytes) {
  if (offset >= size || bytes > size - offset)
    fail(Status::IllegalAddress, "stray access: {} bytes at offset {} of {} bytes of {}", bytes,
         static_cast<int64_t>(offset), size, space);
  return data + offset;
}

} // namespace

void Warp::reset() {
  const Kernel &kernel = block.launch.kernel;
  const unsigned threads = volume(block.launch.threads);
  liveLanes = kAllLanes >> (kLanes - std::min(kLanes, threads - index * kLanes));
  paths = {{0, liveLanes}};

  slots.resize(kernel.initialSlots.size());
  for (size_t slot = 0; slot < slots.size(); ++slot)
    slots[slot].fill(kernel.initialSlots[slot]);
  for (const auto &[reg, value] : kernel.specials)
    forEach(kAllLanes, [&](unsigned lane) { set(reg, lane, value(*this, lane)); });
  local.resize(size_t{kLanes} * kernel.localBytes);
  poison(local.data(), local.size());

  clock = {};
  clock.done[warpAgent(index)] = 1;
  mma = {};
  copies.clear();
  stores.clear();
  registerCount = std::min(kernel.maxRegisters, kRegistersPerBlock / threads) / 8 * 8;
}

bool Warp::runnable() const {
  return std::ranges::any_of(paths,
                             [&](const Path &path) { return path.stalledAt != block.version(); });
}

unsigned Warp::run(unsigned limit) {
  unsigned count = 0;
  try {
    for (; count < limit; ++count) {
      const auto path = std::ranges::find_if(
          paths, [&](const Path &p) { return p.stalledAt != block.version(); });
      if (path == paths.end())
        break;
      step(*path);
    }
  } catch (const Fault &fault) {
    fail(fault.status, "{}, {}, thread {}: {}", block.describe(), locate(*current),
         index * kLanes + currentLane, fault.what());
  }
  return count;
}

void Warp::step(Path &path) {
  current = &block.launch.kernel.code[path.pc];
  if (const Mask active = current->guard ? path.lanes & test(*current->guard) : path.lanes)
    execute(path, active);
  if (!stalledOn.empty()) {
    path.stalledAt = block.version();
    path.awaited = std::exchange(stalledOn, {});
    return;
  }
  ++path.pc;
  path.lanes &= liveLanes;
  for (const Path &branch : branches)
    path.lanes &= ~branch.lanes;
  if (!path.lanes || !branches.empty() || paths.size() > 1)
    joinPaths();
}

void Warp::execute(const Path &path, Mask active) {
  if (current->members) {
    Mask members = 0;
    forEach(active, [&](unsigned lane) { members |= get(*current->members, lane); });
    if (const Mask absent = members & liveLanes & ~path.lanes)
      return stall(text("lanes {:#010x} of the warp", absent));
    if (active != (members & liveLanes))
      fail(Status::IllegalInstruction,
           "lanes {:#010x} run an instruction that needs lanes {:#010x}", active,
           members & liveLanes);
  }
  currentLane = std::countr_zero(active);
  if (mma.issued > mma.retired)
    checkRegistersInFlight();
  current->action(*this, active);
}

void Warp::checkRegistersInFlight() {
  const auto check = [&](const std::vector<MmaQueue::Use> &uses, uint32_t slot, const char *verb) {
    if (uses[slot].group > mma.retired)
      fail(Status::LaunchFailed,
           "{} is {} while the wgmma at PTX line {} may be using it; a wgmma.wait_group is missing",
           block.launch.kernel.slotNames[slot], verb, uses[slot].line);
  };
  // LLVM copies accumulators between chained wgmmas, and the assembler folds the copies away.
  if (current->isCopy && mma.writing[current->reads[0]].group > mma.retired) {
    mma.writing[current->writes[0]] = mma.writing[current->reads[0]];
    return;
  }
  for (const uint32_t slot : current->reads)
    check(mma.writing, slot, "read");
  for (const uint32_t slot : current->writes)
    check(mma.writing, slot, "written"), check(mma.reading, slot, "written");
}

void Warp::joinPaths() {
  paths.insert(paths.end(), branches.begin(), branches.end());
  branches.clear();
  std::ranges::sort(paths, {}, &Path::pc);
  for (size_t i = 1; i < paths.size(); ++i)
    if (paths[i].pc == paths[i - 1].pc)
      paths[i] = {paths[i].pc, paths[i].lanes | std::exchange(paths[i - 1].lanes, 0)};
  std::erase_if(paths, [](const Path &path) { return !path.lanes; });
}

void Warp::exit(Mask lanes) {
  for (const BulkStore &store : stores)
    if (!store.read && (lanes >> store.lane & 1)) {
      currentLane = store.lane;
      fail(Status::LaunchFailed,
           "exit with the bulk store at PTX line {} in flight; a cp.async.bulk.commit_group or "
           "wait_group is missing",
           store.line);
    }
  liveLanes &= ~lanes;
  block.noteExit(*this);
}

std::string Warp::describePaths() const {
  std::string report;
  for (const Path &path : paths)
    report += text("\n  warp {}{} at {} {}", index,
                   path.lanes == kAllLanes ? "" : text(", lanes {:#010x},", path.lanes),
                   locate(block.launch.kernel.code[path.pc]),
                   path.stalledAt == block.version() ? "waits for " + path.awaited : "is running");
  return report;
}

Lanes<uint64_t> Warp::read(Reg reg, Type type, unsigned part) const {
  Lanes<uint64_t> values;
  const unsigned shift = part * type.bits;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    values[lane] = type.extend(get(reg, lane) >> shift ^ reg.negated);
  return values;
}

void Warp::write(Reg reg, const Lanes<uint32_t> &values, Mask lanes) {
  Lanes<uint32_t> &slot = slots[reg.slot];
  if (lanes == kAllLanes)
    slot = values;
  else
    for (unsigned lane = 0; lane < kLanes; ++lane)
      slot[lane] = lanes >> lane & 1 ? values[lane] : slot[lane];
}

void Warp::write(Reg reg, const Lanes<uint64_t> &values, Mask lanes) {
  for (unsigned half = 0; half <= unsigned{reg.wide}; ++half) {
    Lanes<uint32_t> words;
    for (unsigned lane = 0; lane < kLanes; ++lane)
      words[lane] = values[lane] >> 32 * half;
    write({reg.slot + half}, words, lanes);
  }
}

uint64_t Warp::uniform(Reg reg, Mask lanes) const {
  const uint64_t value = get(reg, std::countr_zero(lanes));
  for (unsigned lane = 0; lane < kLanes; ++lane)
    if ((lanes >> lane & 1) && get(reg, lane) != value)
      fail(Status::IllegalInstruction,
           "{} must be the same in every lane, but is {:#x} here and {:#x} in lane {}",
           block.launch.kernel.slotNames[reg.slot], value, get(reg, lane), lane);
  return value;
}

Mask Warp::test(Reg predicate) const {
  Mask holds = 0;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    holds |= (slots[predicate.slot][lane] & 1) << lane;
  return predicate.negated ? ~holds : holds;
}

void Warp::setPredicate(Reg predicate, Mask values, Mask lanes) {
  Lanes<uint32_t> bits;
  for (unsigned lane = 0; lane < kLanes; ++lane)
    bits[lane] = values >> lane & 1;
  write(predicate, bits, lanes);
}

uint8_t *Warp::access(Space space, uint64_t address, unsigned bytes, Access::Kind kind) {
  if (space == Space::Generic) {
    for (const Space windowed : {Space::Shared, Space::Local, Space::Param})
      if (address >> 32 == windowOf(windowed) >> 32)
        space = windowed;
    address -= windowOf(space);
  }
  if (address & (bytes - 1))
    fail(Status::MisalignedAddress, "misaligned access: {} bytes at {:#x}", bytes, address);

  Launch &launch = block.launch;
  const size_t localBytes = launch.kernel.localBytes;
  switch (space) {
  case Space::Shared:
    return block.shared.touch(address, bytes,
                              stamp(kind, warpAgent(index), clock.done[warpAgent(index)]), clock);
  case Space::Local:
    return within("local memory", local.data() + currentLane * localBytes, localBytes, address,
                  bytes);
  case Space::Param:
    if (kind != Access::Read)
      fail(Status::IllegalAddress, "kernel parameters are read-only");
    return within("parameters", launch.parameters.data(), launch.parameters.size(), address, bytes);
  default:
    return kind == Access::Atomic ? launch.global.around(address, bytes)
                                  : launch.global.at(address, bytes);
  }
}

void Warp::release(Clock &signal) {
  signal.join(clock);
  ++clock.done[warpAgent(index)];
}

void Warp::fenceProxy() {
  std::copy_n(clock.done.begin(), kMaxWarps, clock.fenced.begin());
  ++clock.done[warpAgent(index)];
}

} // namespace attile::emulator
