// How the emulator refuses a call or stops a kernel: a CUresult and a report in words.
#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <string>

namespace attile::emulator {

/// The values of CUresult that the emulator returns.
enum class Status : int {
  Success = 0,
  InvalidValue = 1,
  OutOfMemory = 2,
  InvalidDevice = 101,
  InvalidContext = 201,
  InvalidPtx = 218,
  NotFound = 500,
  IllegalAddress = 700,
  LaunchTimeout = 702,
  NotRegistered = 713,
  IllegalInstruction = 715,
  MisalignedAddress = 716,
  LaunchFailed = 719,
  NotSupported = 801,
};

struct Fault : std::runtime_error {
  Fault(Status status, const std::string &report) : std::runtime_error(report), status(status) {}
  Status status;
};

/// Out of line, so that fmt is compiled once and stays out of the interpreter's loops.
std::string formatText(fmt::string_view pattern, fmt::format_args args);

template <class... Args>
std::string text(fmt::format_string<Args...> pattern, Args &&...args) {
  return formatText(pattern, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn, gnu::cold]] void fail(Status status, fmt::format_string<Args...> pattern,
                                  Args &&...args) {
  throw Fault(status, formatText(pattern, fmt::make_format_args(args...)));
}

const char *nameOf(Status status);

} // namespace attile::emulator
