// PyTorch's tensors, types, streams and allocator, through DLPack's table of C functions. Nothing
// links against PyTorch, so one build serves every version of it.
#pragma once

#include "runtime/python/native/Python.h"

#include <attile/tensor.h>

#include <vector>

namespace attile::python {

/// Thrown by `Torch::allocate`, which runs without the GIL.
struct AllocationError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

class Torch final : public TensorAllocator {
public:
  /// Allocates by a function like `torch.empty`. That takes longer than DLPack does, but gives
  /// storage of PyTorch's own, which its CUDA graphs, `record_stream` and `resize_` need.
  struct OwnStorage final : TensorAllocator {
    explicit OwnStorage(PyObject *empty) : empty(empty) {}
    Tensor allocate(const DLTensor &prototype, Stream stream) override;

    PyObject *empty;
  };

  /// Imports PyTorch on the first call, which is made while the extension is imported.
  static Torch &get();

  bool isTensor(PyObject *object) const;
  /// Borrows from `tensor`. Empty if its elements are not in plain memory.
  std::optional<DLTensor> viewOf(PyObject *tensor) const;
  /// Whether the tensor's values are the negatives of those in its memory.
  bool isNegated(PyObject *tensor) const;
  /// Whether autograd would record an operation on `tensor`.
  bool needsGradient(PyObject *tensor) const;
  /// Advances the version of `tensor`, so that autograd refuses to use what it saved of it.
  void noteStore(PyObject *tensor) const;
  /// Whether `torch.use_deterministic_algorithms` is on.
  bool wantsDeterminism() const;
  /// Nothing unless `object` is a `torch.dtype` that the language has.
  std::optional<DLDataType> typeOf(PyObject *object) const;
  /// Borrowed.
  PyObject *dtypeOf(DLDataType type) const;

  Stream currentStream(DLDevice device) const;
  Tensor allocate(const DLTensor &prototype, Stream stream) override;
  Reference wrap(Tensor tensor) const;
  [[noreturn]] void raiseOutOfMemory(const AllocationError &error) const;

private:
  Torch();

  Reference module, tensorType, isGradEnabled, isDeterministic, incrementVersion, requiresGradName,
      isNegName;
  const DLPackExchangeAPI *exchange = nullptr;
  std::vector<std::pair<Reference, DLDataType>> types;
};

} // namespace attile::python
