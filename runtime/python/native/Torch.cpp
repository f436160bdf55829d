#include "runtime/python/native/Torch.h"

namespace attile::python {
namespace {

constexpr std::pair<const char *, std::string_view> kTypeNames[] = {
    {"float32", "f32"},      {"float16", "f16"}, {"bfloat16", "bf16"}, {"float8_e4m3fn", "e4m3"},
    {"float8_e5m2", "e5m2"}, {"int64", "i64"},   {"int32", "i32"},     {"int8", "i8"},
    {"uint8", "u8"},         {"bool", "bool"}};

Reference attribute(const Reference &object, const char *name) {
  return own(PyObject_GetAttrString(object.get(), name));
}

bool isTrue(PyObject *result) { return own(result).get() == Py_True; }

} // namespace

Torch &Torch::get() {
  // Never destroyed: its references must not be released after the interpreter has gone.
  static Torch &torch = *new Torch;
  return torch;
}

Torch::Torch()
    : module(own(PyImport_ImportModule("torch"))), tensorType(attribute(module, "Tensor")),
      isGradEnabled(attribute(module, "is_grad_enabled")),
      isDeterministic(attribute(module, "are_deterministic_algorithms_enabled")),
      requiresGradName(own(PyUnicode_InternFromString("requires_grad"))),
      isNegName(own(PyUnicode_InternFromString("is_neg"))) {
  const Reference capsule(PyObject_GetAttrString(tensorType.get(), "__dlpack_c_exchange_api__"));
  if (capsule)
    exchange = static_cast<const DLPackExchangeAPI *>(
        PyCapsule_GetPointer(capsule.get(), "dlpack_exchange_api"));
  PyErr_Clear();
  if (!exchange || exchange->header.version.major != DLPACK_MAJOR_VERSION)
    raise(PyExc_ImportError, "Attile needs PyTorch 2.10 or later, for DLPack 1's exchange API");
  for (const auto &[torchName, name] : kTypeNames)
    types.emplace_back(attribute(module, torchName), *typeNamed(name));
}

bool Torch::isTensor(PyObject *object) const {
  return PyObject_TypeCheck(object, reinterpret_cast<PyTypeObject *>(tensorType.get()));
}

DLTensor Torch::viewOf(PyObject *tensor) const {
  DLTensor view;
  check(exchange->dltensor_from_py_object_no_sync(tensor, &view));
  return view;
}

bool Torch::isNegated(PyObject *tensor) const {
  return isTrue(PyObject_CallMethodObjArgs(tensor, isNegName.get(), nullptr));
}

bool Torch::needsGradient(PyObject *tensor) const {
  return isTrue(PyObject_GetAttr(tensor, requiresGradName.get())) &&
         isTrue(PyObject_CallNoArgs(isGradEnabled.get()));
}

bool Torch::wantsDeterminism() const { return isTrue(PyObject_CallNoArgs(isDeterministic.get())); }

std::optional<DLDataType> Torch::typeOf(PyObject *object) const {
  for (const auto &[dtype, type] : types)
    if (dtype.get() == object)
      return type;
  return std::nullopt;
}

Stream Torch::currentStream(DLDevice device) const {
  Stream stream = nullptr;
  if (device.device_type == kDLCUDA)
    check(exchange->current_work_stream(device.device_type, device.device_id, &stream));
  return stream;
}

// PyTorch allocates for its current stream, which is the call's.
Tensor Torch::allocate(const DLTensor &prototype, Stream) {
  DLTensor wanted = prototype;
  DLManagedTensorVersioned *managed = nullptr;
  std::string problem;
  auto setProblem = [](void *text, const char *, const char *message) {
    *static_cast<std::string *>(text) = message;
  };
  if (exchange->managed_tensor_allocator(&wanted, &managed, &problem, setProblem) != 0)
    throw AllocationError(problem);
  return Tensor(managed);
}

Reference Torch::wrap(Tensor tensor) const {
  void *object = nullptr;
  check(exchange->managed_tensor_to_py_object_no_sync(tensor.release(), &object));
  return own(static_cast<PyObject *>(object));
}

void Torch::raiseOutOfMemory(const AllocationError &error) const {
  raise(attribute(module, "OutOfMemoryError").get(), error.what());
}

} // namespace attile::python
