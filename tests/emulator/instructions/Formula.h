// Lifts a function of scalars to a loop over a warp's lanes that the compiler can vectorise.
#pragma once

#include "machine/Kernel.h"

#include <type_traits>
#include <utility>

namespace attile::emulator {

constexpr unsigned kMaxArity = 4;

template <class T>
using Arguments = std::array<Lanes<T>, kMaxArity>;

/// `Context` is what the function needs to know of the instruction, such as its type.
template <class T, class... Context>
struct Formula {
  /// From a lambda without captures that takes the context, then one to four values.
  template <class Scalar>
  static Formula of(Scalar) {
    constexpr unsigned arity = std::is_invocable_v<Scalar, Context..., T>         ? 1
                               : std::is_invocable_v<Scalar, Context..., T, T>    ? 2
                               : std::is_invocable_v<Scalar, Context..., T, T, T> ? 3
                                                                                  : 4;
    return []<size_t... I>(std::index_sequence<I...>) {
      return Formula{arity, [](Context... context, const Arguments<T> &arguments) {
                       Lanes<T> results;
                       for (unsigned lane = 0; lane < kLanes; ++lane)
                         results[lane] = Scalar()(context..., arguments[I][lane]...);
                       return results;
                     }};
    }(std::make_index_sequence<arity>());
  }

  unsigned arity;
  Lanes<T> (*apply)(Context..., const Arguments<T> &);
};

} // namespace attile::emulator
