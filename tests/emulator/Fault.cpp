#include "Fault.h"

#include <fmt/format.h>

namespace attile::emulator {

std::string formatText(fmt::string_view pattern, fmt::format_args args) {
  return fmt::vformat(pattern, args);
}

const char *nameOf(Status status) {
  switch (status) {
  case Status::Success: return "CUDA_SUCCESS";
  case Status::InvalidValue: return "CUDA_ERROR_INVALID_VALUE";
  case Status::OutOfMemory: return "CUDA_ERROR_OUT_OF_MEMORY";
  case Status::InvalidDevice: return "CUDA_ERROR_INVALID_DEVICE";
  case Status::InvalidContext: return "CUDA_ERROR_INVALID_CONTEXT";
  case Status::InvalidPtx: return "CUDA_ERROR_INVALID_PTX";
  case Status::NotFound: return "CUDA_ERROR_NOT_FOUND";
  case Status::IllegalAddress: return "CUDA_ERROR_ILLEGAL_ADDRESS";
  case Status::LaunchTimeout: return "CUDA_ERROR_LAUNCH_TIMEOUT";
  case Status::NotRegistered: return "CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED";
  case Status::IllegalInstruction: return "CUDA_ERROR_ILLEGAL_INSTRUCTION";
  case Status::MisalignedAddress: return "CUDA_ERROR_MISALIGNED_ADDRESS";
  case Status::LaunchFailed: return "CUDA_ERROR_LAUNCH_FAILED";
  case Status::NotSupported: return "CUDA_ERROR_NOT_SUPPORTED";
  }
  return "CUDA_ERROR_UNKNOWN";
}

} // namespace attile::emulator
