// Seeded random integer expressions and masks, as Attile source. They use the axes `i` and `j`, the
// sizes `M` and `N`, the integer arguments `a` and `b`, and the tables `small` (i32) and `wide`.
#pragma once

#include "tests/unit/Support.h"

#include <fmt/format.h>

#include <random>

namespace attile::test {

class RandomIndices {
public:
  explicit RandomIndices(unsigned seed) : random(seed) {}

  template <typename T>
  T oneOf(std::initializer_list<T> choices) {
    return std::data(choices)[random() % choices.size()];
  }
  int64_t between(int64_t lo, int64_t hi) {
    return lo + static_cast<int64_t>(random() % (hi - lo + 1));
  }

  /// Mostly small, and otherwise at the edge of 28, 32 or 64 bits.
  int64_t number() {
    if (between(0, 5))
      return between(0, 2) ? between(-3, 20) : between(-60, 60);
    return oneOf<int64_t>({0, (1 << 28) - 1, 1 - (1 << 28), INT32_MAX, INT32_MIN, int64_t{1} << 32,
                           int64_t{1} << 62, INT64_MAX - 7, INT64_MIN + 7});
  }

  /// Contents for `small` or `wide`.
  Tensor table(ElementType type) {
    const double limit = type == ElementType::I32 ? INT32_MAX : 0x1p63 - 1024;
    return {{48}, type, [&](Index) { return std::clamp<double>(number(), -limit, limit); }};
  }

  /// Any function of anything.
  std::string integer(int64_t depth) {
    if (depth == 0)
      return oneOf<std::string>({"i", "j", "j", "small[i]", "small[j]", "wide[j]", scalar()});
    const std::string x = integer(depth - 1), y = between(0, 1) ? scalar() : integer(depth - 1);
    if (between(0, 11) == 0)
      return fmt::format("where({}, {}, {})", mask(0), x, y);
    return format(oneOf({"({} + {})", "({} - {})", "({} * {})", "({} // {})", "({} % {})",
                         "({} & {})", "({} | {})", "({} ^ {})", "({} << {})", "({} >> {})",
                         "minimum({}, {})", "maximum({}, {})", "abs({})", "(-{})", "(~{})",
                         "({} ** 2)", "({} + i).to(i32)", "({} + j).to(i8)"}),
                  x, y);
  }

  /// Mostly comparisons that can be solved for `j`.
  std::string mask(int64_t depth) {
    if (depth > 0) {
      const std::string x = mask(depth - 1), y = mask(between(0, depth - 1));
      return format(oneOf({"({} and {})", "({} and {})", "({} or {})", "(not {} and {})",
                           "(not ({} or {}))", "where(i < a, {}, {})"}),
                    x, y);
    }
    std::string x = between(0, 7) ? monotone("j", between(0, 3)) : integer(2);
    std::string y =
        between(0, 7) ? monotone(oneOf({"i", "i", "i", "a", "j"}), between(0, 2)) : integer(1);
    if (between(0, 1))
      std::swap(x, y);
    return fmt::format("({} {} {})", x, oneOf({"<", "<=", ">", ">=", "==", "<", ">=", "!="}), y);
  }

  /// Also loads `steps`, a rising table, and `m`, a mask of rank 3, and uses the scalar `h`.
  std::string tableMask(int64_t depth) {
    if (depth > 0) {
      const std::string x = tableMask(depth - 1), y = between(0, 1) ? tableMask(0) : mask(0);
      return format(oneOf({"({} and {})", "({} and {})", "({} or {})", "(not {} and {})"}), x, y);
    }
    const std::string x = monotone("i", between(0, 1)), y = monotone("j", between(0, 1));
    return format(
        oneOf({"(steps[{}] == steps[{}])", "(steps[{} + h] - steps[{}] < 2)",
               "({1} >= steps[{0}] * a)", "(wide[{}] + steps[{}] > b)", "(steps[{} - {}] > 0)",
               "m[h % m.shape[0], {}, {}]", "m[minimum(h, a), {} // 3, {} // b]",
               "m[h // 2, steps[{}], steps[{}]]", "({} < a or {} % 32 < 9)", "(small[{1}] < h)"}),
        x, y);
  }

private:
  static std::string format(const char *form, const std::string &x, const std::string &y) {
    return fmt::format(fmt::runtime(form), x, y);
  }

  std::string scalar() {
    if (between(0, 1))
      return fmt::format("({})", number());
    return oneOf({"a", "b", "a", "b", "M", "N", "small[1]", "wide[2]"});
  }

  std::string monotone(const std::string &axis, int64_t depth) {
    if (depth == 0)
      return axis;
    const std::string x = monotone(axis, depth - 1), y = between(0, 3) ? scalar() : "i";
    return format(oneOf({"({} + {})", "({} - {})", "({1} - {0})", "({} * {})", "({} // {})",
                         "({} // {})", "({} >> 2)", "({} << 1)", "abs({} - {})", "(-{})",
                         "minimum({}, {})", "maximum({}, {})", "({} + j)", "({} % 32)"}),
                  x, y);
  }

  std::mt19937_64 random;
};

} // namespace attile::test
