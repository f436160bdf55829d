#include "runtime/call/Comparison.h"

#include "runtime/Views.h"

#include <llvm/ADT/APFloat.h>

#include <cmath>
#include <cstring>

namespace attile::runtime {
namespace {

struct FloatFormat {
  const llvm::fltSemantics &semantics;
  double tolerance;
};

std::optional<FloatFormat> formatOf(DLDataType type) {
  switch (fromDataType(type).value_or(ElementType::U8)) {
  case ElementType::F32: return FloatFormat{llvm::APFloat::IEEEsingle(), 1e-4};
  case ElementType::F16: return FloatFormat{llvm::APFloat::IEEEhalf(), 0x1p-10};
  case ElementType::BF16: return FloatFormat{llvm::APFloat::BFloat(), 0x1p-7};
  case ElementType::E4M3: return FloatFormat{llvm::APFloat::Float8E4M3FN(), 0x1p-3};
  case ElementType::E5M2: return FloatFormat{llvm::APFloat::Float8E5M2(), 0x1p-2};
  default: return std::nullopt;
  }
}

uint64_t bitsAt(const DLTensor &view, int64_t index) {
  const int64_t bytes = elementBytes(view.dtype);
  uint64_t bits = 0;
  std::memcpy(&bits, addressOf(view) + index * bytes, bytes);
  return bits;
}

/// One element, where all three tensors are finite.
struct Sample {
  int64_t row;
  double actual, exact, rounded;
};

double rootMeanSquare(llvm::ArrayRef<Sample> samples, auto valueOf) {
  double sum = 0;
  for (const Sample &sample : samples)
    sum += valueOf(sample) * valueOf(sample);
  return samples.empty() ? 0 : std::sqrt(sum / static_cast<double>(samples.size()));
}

void compareFinite(llvm::ArrayRef<Sample> samples, const FloatFormat &format, Comparison &result) {
  const auto exact = [](const Sample &s) { return s.exact; };
  const auto error = [](const Sample &s) { return std::abs(s.actual - s.exact); };
  const auto noise = [](const Sample &s) { return s.rounded - s.exact; };
  // Below the normal numbers, a format's steps stop shrinking.
  const double scale =
      std::max(rootMeanSquare(samples, exact),
               llvm::APFloat::getSmallestNormalized(format.semantics).convertToDouble());
  result.relativeError = rootMeanSquare(samples, error) / scale;
  result.tolerance = format.tolerance + 2 * rootMeanSquare(samples, noise) / scale;

  // A small element may be what is left of large terms, whose size its row shows best.
  while (!samples.empty()) {
    const llvm::ArrayRef<Sample> row =
        samples.take_while([&](const Sample &s) { return s.row == samples.front().row; });
    const double neighbours = std::max(scale, rootMeanSquare(row, exact));
    for (const Sample &sample : row) {
      result.maxError = std::max(result.maxError, error(sample));
      result.wrong += error(sample) > 4 * result.tolerance * (std::abs(sample.exact) + neighbours);
    }
    samples = samples.drop_front(row.size());
  }
}

} // namespace

Comparison compare(std::string name, const DLTensor &actual, const Reference &reference) {
  Comparison result = {.name = std::move(name),
                       .elements = static_cast<int64_t>(reference.exactDetermined.size())};
  const std::optional<FloatFormat> format = formatOf(actual.dtype);
  const int64_t rowLength = actual.ndim > 0 ? shapeOf(actual).back() : 1;
  std::vector<Sample> samples;
  for (int64_t index = 0; index < result.elements; ++index) {
    if (!reference.exactDetermined[index] || !reference.roundedDetermined[index])
      continue;
    ++result.compared;
    if (!format) {
      result.wrong += bitsAt(actual, index) != bitsAt(reference.exact, index);
      continue;
    }
    const auto at = [&](const DLTensor &view) {
      const llvm::APInt bits(view.dtype.bits, bitsAt(view, index));
      return llvm::APFloat(format->semantics, bits).convertToDouble();
    };
    const double got = at(actual), exact = at(reference.exact), rounded = at(reference.rounded);
    if (std::isfinite(got) && std::isfinite(exact))
      samples.push_back({index / rowLength, got, exact, std::isfinite(rounded) ? rounded : exact});
    else
      result.wrong += got != exact && !(std::isnan(got) && std::isnan(exact));
  }
  if (format)
    compareFinite(samples, *format, result);
  result.passed = result.wrong == 0 && result.relativeError <= result.tolerance;
  return result;
}

} // namespace attile::runtime
