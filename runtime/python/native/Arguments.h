// The arguments of a Python call as the runtime takes them, and its results as Python objects.
#pragma once

#include "runtime/python/native/Python.h"

#include <attile/kernel.h>

namespace attile::python {

/// Borrows everything that it is made from.
class Arguments {
public:
  /// `keywords` may be null. With `takesLayouts`, a `(dtype, shape, strides)` is a tensor with no
  /// data.
  Arguments(const Kernel &kernel, PyObject *tuple, PyObject *keywords, bool takesLayouts = false);

  Inputs inputs() const { return {positional, named}; }
  /// Whether autograd would record the call.
  bool needsGradient() const { return anyNeedsGradient; }
  /// Whether a tensor has no memory that DLPack can reach, as a meta tensor or a wrapper has none.
  bool isOpaque() const { return anyIsOpaque; }
  /// PyTorch's current stream on the tensors' device.
  Stream stream() const;
  /// What was given for a parameter, borrowed.
  PyObject *objectOf(int parameter) const;
  /// A tuple, a tensor or None, as the kernel's source returned.
  Reference results(std::vector<Output> outputs, bool isTuple) const;

private:
  Input convert(PyObject *object, std::string_view name);
  DLTensor convertTensor(PyObject *tensor, std::string_view name);
  DLTensor convertLayout(PyObject *layout, std::string_view name);
  std::string describe(std::string_view name) const;

  const Kernel &kernel;
  PyObject *tuple, *keywords;
  bool takesLayouts;
  /// The shapes and strides of layouts.
  std::vector<std::vector<int64_t>> dimensions;
  std::vector<Input> positional;
  std::vector<NamedInput> named;
  DLDevice device = kCpu;
  bool anyNeedsGradient = false, anyIsOpaque = false;
};

} // namespace attile::python
