// One line of progress on standard error, if that is a terminal. It is erased at the end.
#pragma once

#include <fmt/format.h>
#include <llvm/Support/Process.h>
#include <llvm/Support/raw_ostream.h>

#include <algorithm>

namespace attile::runtime {

class ProgressBar {
public:
  explicit ProgressBar(bool isWanted)
      : isShown(isWanted && llvm::sys::Process::StandardErrIsDisplayed()) {}
  ProgressBar(const ProgressBar &) = delete;
  ~ProgressBar() { replaceLine(""); }

  void show(double fraction, std::string_view note) const {
    constexpr double kWidth = 24;
    fraction = std::min(fraction, 1.0);
    const std::string done(static_cast<size_t>(fraction * kWidth), '#');
    replaceLine(fmt::format("tuning [{:.<{}}] {:3.0f}%  {}", done, static_cast<int>(kWidth),
                            100 * fraction, note));
  }

private:
  void replaceLine(std::string_view text) const {
    if (isShown)
      llvm::errs() << fmt::format("\r{}\x1b[K", text);
  }

  bool isShown;
};

} // namespace attile::runtime
