// Branches, exits and the instructions that steer the scheduler.
#include "instructions/Decoder.h"

namespace attile::emulator {
namespace {

Action decodeBranch(Decoder &d) {
  d.ignore({"uni"});
  return [target = d.label()](Warp &warp, Mask lanes) { warp.jump(lanes, target); };
}

Action decodeIndexedBranch(Decoder &d) {
  d.ignore({"uni"});
  const Reg index = d.source();
  return [index, targets = d.jumpTable()](Warp &warp, Mask lanes) {
    warp.forEach(lanes, [&](unsigned lane) {
      if (warp[index][lane] >= targets.size())
        fail(Status::IllegalInstruction, "there is no branch target {}", warp[index][lane]);
      warp.jump(1u << lane, targets[warp[index][lane]]);
    });
  };
}

Action decodeExit(Decoder &d) {
  d.ignore({"uni"});
  return &Warp::exit;
}

Action decodeTrap(Decoder &) {
  return [](Warp &, Mask) { fail(Status::LaunchFailed, "the kernel trapped"); };
}

Action decodeSetRegisterCount(Decoder &d) {
  d.wholeWarp();
  d.require({"inc", "dec"}), d.require({"u32"});
  const uint64_t count = d.immediate();
  if (count < 24 || count > 256 || count % 8)
    fail(Status::InvalidPtx, "the count must be a multiple of 8 from 24 to 256");
  return [count](Warp &warp, Mask) {
    const int more = static_cast<int>(count) - static_cast<int>(warp.registerCount);
    if (more > warp.block.spareRegisters)
      return warp.stall(text("{} more registers a thread, which no warp gives up", more));
    warp.block.spareRegisters -= more;
    warp.registerCount = count;
    warp.block.wakeWarps();
  };
}

} // namespace

const OpcodeTable kControlOpcodes = {
    {"bra", decodeBranch},
    {"brx.idx", decodeIndexedBranch},
    {"ret", decodeExit},
    {"exit", decodeExit},
    {"trap", decodeTrap},
    {"setmaxnreg", decodeSetRegisterCount},
    {"nanosleep", [](Decoder &d) -> Action { return d.type(), d.source(), doNothing; }},
    // Launches never overlap.
    {"griddepcontrol",
     [](Decoder &d) -> Action { return d.require({"wait", "launch_dependents"}), doNothing; }},
};

} // namespace attile::emulator
