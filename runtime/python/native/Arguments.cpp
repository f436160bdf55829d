#include "runtime/python/native/Arguments.h"

#include "runtime/python/native/Torch.h"

namespace attile::python {

Arguments::Arguments(const Kernel &kernel, PyObject *tuple, PyObject *keywords, bool takesLayouts)
    : kernel(kernel), tuple(tuple), keywords(keywords), takesLayouts(takesLayouts) {
  const std::span<const ParameterInfo> parameters = kernel.parameters();
  positional.resize(PyTuple_Size(tuple));
  // The runtime refuses surplus arguments, whatever they are.
  for (size_t index = 0; index < std::min(positional.size(), parameters.size()); ++index)
    positional[index] = convert(PyTuple_GetItem(tuple, index), parameters[index].name);

  PyObject *name = nullptr, *value = nullptr;
  for (Py_ssize_t cursor = 0; keywords && PyDict_Next(keywords, &cursor, &name, &value);)
    named.push_back({textOf(name), convert(value, textOf(name))});
}

Input Arguments::convert(PyObject *object, std::string_view name) {
  const Torch &torch = Torch::get();
  if (torch.isTensor(object))
    return convertTensor(object, name);
  if (object == Py_None)
    return std::monostate();
  if (PyBool_Check(object))
    return object == Py_True;
  if (PyFloat_Check(object))
    return PyFloat_AsDouble(object);
  if (PyLong_Check(object)) {
    int overflow = 0;
    const int64_t integer = PyLong_AsLongLongAndOverflow(object, &overflow);
    if (overflow)
      raise(PyExc_OverflowError, describe(name) + " does not fit in 64 bits");
    return integer;
  }
  if (auto type = torch.typeOf(object))
    return *type;
  if (takesLayouts && PyTuple_Check(object))
    return convertLayout(object, name);

  // Such as NumPy's scalars.
  const Reference numbers = own(PyImport_ImportModule("numbers"));
  auto is = [&](const char *kind) {
    return check(
        PyObject_IsInstance(object, own(PyObject_GetAttrString(numbers.get(), kind)).get()));
  };
  if (is("Real"))
    return convert(own(is("Integral") ? PyNumber_Long(object) : PyNumber_Float(object)).get(),
                   name);
  raise(PyExc_TypeError,
        describe(name) + " is of type " +
            std::string(textOf(own(PyType_GetName(Py_TYPE(object))).get())) +
            "; pass a torch.Tensor, a number, a bool, None, or a torch.dtype that Attile has");
}

DLTensor Arguments::convertTensor(PyObject *tensor, std::string_view name) {
  const Torch &torch = Torch::get();
  anyNeedsGradient = anyNeedsGradient || torch.needsGradient(tensor);
  if (torch.isNegated(tensor))
    throw Error(describe(name) + " is a lazily negated view; pass its resolve_neg()");
  const std::optional<DLTensor> view = torch.viewOf(tensor);
  if (!view) {
    anyIsOpaque = true;
    // Only a call has a way round. All else refuses this view for its missing data.
    return {.device = device, .dtype = *typeNamed("f32")};
  }
  device = view->device;
  return *view;
}

DLTensor Arguments::convertLayout(PyObject *layout, std::string_view name) {
  PyObject *dtype = nullptr, *shape = nullptr, *strides = nullptr;
  if (!PyArg_ParseTuple(layout, "OO!O!", &dtype, &PyTuple_Type, &shape, &PyTuple_Type, &strides))
    throw PythonError();
  const std::optional<DLDataType> type = Torch::get().typeOf(dtype);
  if (!type)
    throw Error(describe(name) + " has the type " +
                std::string(textOf(own(PyObject_Str(dtype)).get())) + ", which Attile lacks");
  const auto rank = static_cast<int32_t>(PyTuple_Size(shape));
  auto keep = [&](PyObject *integers) {
    std::vector<int64_t> &kept = dimensions.emplace_back();
    for (int32_t dim = 0; dim < rank; ++dim)
      kept.push_back(PyLong_AsLongLong(own(PySequence_GetItem(integers, dim)).get()));
    return kept.data();
  };
  return {
      .device = kCpu, .ndim = rank, .dtype = *type, .shape = keep(shape), .strides = keep(strides)};
}

std::string Arguments::describe(std::string_view name) const {
  return "argument '" + std::string(name) + "' of " + kernel.name();
}

Stream Arguments::stream() const { return Torch::get().currentStream(device); }

PyObject *Arguments::objectOf(int parameter) const {
  return parameter < std::ssize(positional)
             ? PyTuple_GetItem(tuple, parameter)
             : PyDict_GetItemString(keywords, kernel.parameters()[parameter].name.c_str());
}

Reference Arguments::results(std::vector<Output> outputs, bool isTuple) const {
  auto objectFor = [&](Output &output) {
    if (output.parameter < 0)
      return Torch::get().wrap(std::move(output.tensor));
    return own(Py_NewRef(objectOf(output.parameter)));
  };
  if (!isTuple)
    return outputs.empty() ? own(Py_NewRef(Py_None)) : objectFor(outputs.front());

  Reference results = own(PyTuple_New(std::ssize(outputs)));
  for (Py_ssize_t index = 0; Output &output : outputs)
    PyTuple_SetItem(results.get(), index++,
                    output.earlier < 0 ? objectFor(output).release()
                                       : Py_NewRef(PyTuple_GetItem(results.get(), output.earlier)));
  return results;
}

} // namespace attile::python
