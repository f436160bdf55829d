// Warpgroup matrix products. Each warp computes its own 16 rows when it issues the instruction;
// the registers and the shared memory involved then stay reserved until the wait.
#include "instructions/Decoder.h"

#include <charconv>
#include <cmath>
#include <cstring>
#include <span>

namespace attile::emulator {
namespace {

constexpr unsigned kRows = 16, kMaxDepth = 32, kMaxColumns = 256, kChunkElements = 8;
/// The bits after the point that the tensor cores keep in a sum of 8-bit products.
constexpr int kCoarseBits = 13;

/// A matrix in shared memory, as "Matrix Descriptor Format" in the PTX manual defines it.
class Descriptor {
public:
  explicit Descriptor(uint64_t bits)
      : span(std::array{16, 128, 64, 32}[bits >> 62]), start(field(bits)),
        leading(field(bits >> 16)), stride(field(bits >> 32)) {
    if (bits >> 49 & 7)
      fail(Status::NotSupported, "the emulator needs a base offset of 0 in descriptor {:#018x}",
           bits);
  }

  /// The chunk that holds byte k of row mn.
  uint32_t kMajor(unsigned mn, unsigned k) const {
    return swizzle(start + mn % 8 * span + mn / 8 * stride +
                       k / kChunkBytes * (span == kChunkBytes ? leading : kChunkBytes),
                   span);
  }

  /// The chunk that holds element k of rows mn to mn + 7.
  uint32_t mnMajor(unsigned mn, unsigned k) const {
    if (span == kChunkBytes)
      return start + mn / 8 * stride + k % 8 * span + k / 8 * leading;
    return swizzle(start + 2 * mn % span + 2 * mn / span * leading + k % 8 * span + k / 8 * stride,
                   span);
  }

  const unsigned span;

private:
  static uint32_t field(uint64_t bits) { return (bits & 0x3fff) << 4; }

  uint32_t start, leading, stride;
};

struct Factor {
  Type type;
  std::vector<Reg> regs; ///< One descriptor, or the four registers of a fragment.
  float sign = 1;
  bool mnMajor = false;

  unsigned depth() const { return 2 * kChunkBytes / type.bytes(); }
  /// Of the element in the low bits.
  float value(uint32_t bits) const {
    return sign * (type.kind == Type::BF16  ? decodeBF16(bits)
                   : type.kind == Type::F16 ? decodeF16(bits)
                                            : static_cast<float>(decodeFloat(bits & 0xff, type)));
  }
};

/// Calls put(mn, k, value) for `count` rows of a factor in shared memory, from `first`.
template <class Put>
void readShared(Warp &warp, const Factor &factor, unsigned first, unsigned count, Put put) {
  const Descriptor descriptor(warp.uniform(factor.regs[0], kAllLanes));
  const Access access =
      warp.stamp(Access::MmaRead, mmaAgent(warp.index), warp.mma.issued, descriptor.span);
  const unsigned bytes = factor.type.bytes();
  const auto load = [&](uint32_t address, auto use) {
    const uint8_t *chunk = warp.block.shared.touch(address, kChunkBytes, access, warp.clock);
    for (unsigned at = 0; at < kChunkBytes; at += bytes)
      use(at / bytes, factor.value(chunk[at] | chunk[at + bytes - 1] << 8));
  };
  if (factor.mnMajor) {
    for (unsigned mn = 0; mn < count; mn += kChunkElements)
      for (unsigned k = 0; k < factor.depth(); ++k)
        load(descriptor.mnMajor(first + mn, k),
             [&](unsigned i, float value) { put(mn + i, k, value); });
  } else {
    for (unsigned mn = 0; mn < count; ++mn)
      for (unsigned k = 0; k < factor.depth(); k += kChunkBytes / bytes)
        load(descriptor.kMajor(first + mn, k * bytes),
             [&](unsigned i, float value) { put(mn, k + i, value); });
  }
}

// Accumulator i of a lane is at row lane / 4 + 8 * (i / 2 % 2), column 8 * (i / 4) + 2 * (lane % 4)
// + i % 2. Both factors are laid out to match, so that the product works on whole registers.
using Register = float __attribute__((vector_size(kLanes * sizeof(float))));
using Quad = float __attribute__((vector_size(4 * sizeof(float))));
using Left = Register[2][kMaxDepth];               // [i / 2 % 2][k][lane]
using Right = Quad[kMaxColumns / 8][2][kMaxDepth]; // [i / 4][i % 2][k][lane % 4]

void readLeft(Warp &warp, const Factor &a, Left &left) {
  const auto put = [&](unsigned row, unsigned k, float value) {
    for (unsigned i = 0; i < 4; ++i)
      left[row / 8][k][row % 8 * 4 + i] = value;
  };
  if (a.regs.size() == 1)
    return readShared(warp, a, warp.index % kWarpsPerGroup * kRows, kRows, put);
  const unsigned each = 4 / a.type.bytes();
  for (unsigned i = 0; i < 4; ++i)
    for (unsigned lane = 0; lane < kLanes; ++lane)
      for (unsigned part = 0; part < each; ++part)
        put(lane / 4 + i % 2 * 8, (i / 2 * 4 + lane % 4) * each + part,
            a.value(warp[a.regs[i]][lane] >> a.type.bits * part));
}

/// Cuts every term where the largest one's bits end, and then the sum where its own do.
float addCoarsely(std::span<const float> terms) {
  auto unitOf = [](double value) { return std::ldexp(1, std::ilogb(value) - kCoarseBits); };
  double largest = 0, exact = 0, sum = 0;
  for (const double term : terms)
    largest = std::max(largest, std::abs(term)), exact += term;
  if (largest == 0 || !std::isfinite(exact))
    return static_cast<float>(exact);
  const double unit = unitOf(largest);
  for (const double term : terms)
    sum += std::trunc(term / unit) * unit;
  return sum == 0 ? 0 : static_cast<float>(std::trunc(sum / unitOf(sum)) * unitOf(sum));
}

void multiply(Warp &warp, const Left &left, const Right &right,
              const std::vector<Reg> &accumulators, bool accumulate, unsigned depth) {
  for (size_t group = 0; group < accumulators.size() / 4; ++group)
    for (size_t column = 0; column < 2; ++column) {
      uint32_t *upper = warp[accumulators[4 * group + column]].data();
      uint32_t *lower = warp[accumulators[4 * group + column + 2]].data();
      Register sums[2] = {};
      if (accumulate)
        std::memcpy(&sums[0], upper, sizeof(Register)),
            std::memcpy(&sums[1], lower, sizeof(Register));
      for (unsigned row = 0; depth == kMaxDepth && row < 2 * kLanes; ++row) {
        const unsigned half = row / kLanes, lane = row % kLanes;
        std::array<float, kMaxDepth + 1> terms = {sums[half][lane]};
        for (unsigned k = 0; k < depth; ++k)
          terms[k + 1] = left[half][k][lane] * right[group][column][k][lane % 4];
        sums[half][lane] = addCoarsely(terms);
      }
      for (unsigned k = 0; depth < kMaxDepth && k < depth; ++k) {
        const Quad quad = right[group][column][k];
        const Register b =
            __builtin_shufflevector(quad, quad, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0,
                                    1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3);
        sums[0] += left[0][k] * b;
        sums[1] += left[1][k] * b;
      }
      std::memcpy(upper, &sums[0], sizeof(Register)),
          std::memcpy(lower, &sums[1], sizeof(Register));
    }
}

/// Opens a group, if need be, and reserves the registers for it.
void issue(Warp &warp, const std::vector<Reg> &accumulators, const Factor &a) {
  MmaQueue &queue = warp.mma;
  if (!queue.fenced)
    fail(Status::LaunchFailed, "a wgmma.fence is missing before the first wgmma");
  queue.issued = queue.committed + 1;
  queue.writing.resize(warp.block.launch.kernel.initialSlots.size());
  queue.reading.resize(queue.writing.size());
  for (const Reg reg : accumulators)
    queue.writing[reg.slot] = {queue.issued, warp.line()};
  if (a.regs.size() > 1)
    for (const Reg reg : a.regs)
      queue.reading[reg.slot] = {queue.issued, warp.line()};
}

/// Gives the columns and the depth.
std::pair<unsigned, unsigned> decodeShape(Decoder &d) {
  const std::string_view shape = d.takeNumbered("m64n");
  unsigned columns = 0;
  if (shape.ends_with("k16") || shape.ends_with("k32"))
    std::from_chars(shape.begin() + 4, shape.end(), columns);
  if (!columns || columns % 8 || columns > kMaxColumns)
    fail(Status::InvalidPtx,
         "the emulator needs a shape m64nNk16 or m64nNk32, with N a multiple of 8 up to 256");
  return {columns, shape.ends_with("k16") ? 16 : 32};
}

Action decodeProduct(Decoder &d) {
  d.wholeWarp();
  const auto [columns, depth] = decodeShape(d);
  d.require({"f32"});
  const std::vector<Reg> accumulators = d.accumulators(columns / 2);
  const bool inRegisters = d.atList();
  Factor a{d.type(), d.sources({}, inRegisters ? 4 : 1)}, b{d.type(), d.sources({}, 1)};
  if (!a.type.isFloat() || !b.type.isFloat() || a.depth() != depth || b.depth() != depth ||
      (depth < kMaxDepth && a.type.kind != b.type.kind))
    fail(Status::InvalidPtx,
         "the emulator needs two .bf16 or two .f16 factors, or for k32 two 8-bit floats");
  const Reg scale = d.source();
  a.sign = static_cast<float>(static_cast<int64_t>(d.immediate())),
  b.sign = static_cast<float>(static_cast<int64_t>(d.immediate()));
  if (depth < kMaxDepth)
    a.mnMajor = !inRegisters && d.immediate(), b.mnMajor = d.immediate();

  return [=](Warp &warp, Mask lanes) {
    const Mask accumulate = warp.test(scale);
    if (lanes != kAllLanes || (accumulate && accumulate != kAllLanes))
      fail(Status::IllegalInstruction,
           "it needs a whole warp, with the same scale-d in every lane");
    issue(warp, accumulators, a);
    Left left;
    Right right;
    readLeft(warp, a, left);
    readShared(warp, b, 0, columns, [&](unsigned n, unsigned k, float value) {
      right[n / 8][n % 2][k][n % 8 / 2] = value;
    });
    multiply(warp, left, right, accumulators, accumulate, depth);
  };
}

Action decodeFence(Decoder &d) {
  d.wholeWarp();
  return [](Warp &warp, Mask) { warp.mma.fenced = true; };
}

Action decodeCommit(Decoder &d) {
  d.wholeWarp();
  return [](Warp &warp, Mask) {
    ++warp.mma.committed;
    warp.block.wakeWarps();
  };
}

/// A group is the work of four warps, so it cannot be complete until each has committed it.
Action decodeWait(Decoder &d) {
  d.wholeWarp();
  return [allowed = d.immediate()](Warp &warp, Mask) {
    if (warp.mma.committed <= warp.mma.retired + allowed)
      return;
    const uint32_t group = warp.mma.committed - allowed;
    const unsigned first = warp.index / kWarpsPerGroup * kWarpsPerGroup;
    for (unsigned peer = first; peer < first + kWarpsPerGroup; ++peer)
      if (peer >= warp.block.warps.size() || warp.block.warps[peer].mma.committed < group)
        return warp.stall(text("warp {} to commit wgmma group {}", peer, group));
    warp.mma.retired = group;
    uint32_t &known = warp.clock.done[mmaAgent(warp.index)];
    known = std::max(known, group);
  };
}

} // namespace

const OpcodeTable kWgmmaOpcodes = {
    {"wgmma.mma_async", decodeProduct},
    {"wgmma.fence", decodeFence},
    {"wgmma.commit_group", decodeCommit},
    {"wgmma.wait_group", decodeWait},
};

} // namespace attile::emulator
