#include "machine/Launch.h"

#include "Fault.h"
#include "machine/Block.h"

#include <memory>

namespace attile::emulator {
namespace {

constexpr uint64_t kEndlessLoop = uint64_t{1} << 27;

void validate(const Launch &launch) {
  const auto &[kernel, blocks, threads] = std::tie(launch.kernel, launch.blocks, launch.threads);
  if (!volume(blocks) || blocks[0] > INT32_MAX || blocks[1] > 65535 || blocks[2] > 65535)
    fail(Status::InvalidValue, "a grid cannot be {} x {} x {}", blocks[0], blocks[1], blocks[2]);
  if (!volume(threads) || volume(threads) > kernel.maxThreads || threads[2] > 64 ||
      threads != kernel.requiredThreads.value_or(threads))
    fail(Status::InvalidValue, "kernel {} cannot run with {} x {} x {} threads", kernel.name,
         threads[0], threads[1], threads[2]);
  if (launch.dynamicSharedBytes > kernel.dynamicSharedLimit)
    fail(Status::InvalidValue,
         "kernel {} may use {} bytes of dynamic shared memory, not {}; raise the limit with "
         "cuFuncSetAttribute",
         kernel.name, kernel.dynamicSharedLimit, launch.dynamicSharedBytes);
}

} // namespace

void Launch::run() {
  validate(*this);
  std::vector<std::unique_ptr<Block>> resident;
  uint64_t started = 0;
  for (; started < std::min<uint64_t>(volume(blocks), kMultiprocessors); ++started)
    resident.emplace_back(std::make_unique<Block>(*this, started))
        ->reset(coordinatesOf(started, blocks));

  while (!resident.empty()) {
    const auto turn = resident.begin() + static_cast<std::ptrdiff_t>(random() % resident.size());
    Block &block = **turn;
    if (block.run()) {
      if (instructionsSinceExit > kEndlessLoop)
        fail(Status::LaunchTimeout, "{}: endless loop: no warp has exited in {} instructions{}",
             block.describe(), kEndlessLoop, block.describeWarps());
    } else if (started < volume(blocks)) {
      block.reset(coordinatesOf(started++, blocks));
    } else {
      resident.erase(turn);
    }
  }
}

} // namespace attile::emulator
