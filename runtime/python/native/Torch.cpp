#include "runtime/python/native/Torch.h"

#include <algorithm>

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

/// The deleter of a tensor from `OwnStorage`, whose context is its Python object.
void dropObject(DLManagedTensorVersioned *managed) {
  const Gil gil;
  Py_DECREF(static_cast<PyObject *>(managed->manager_ctx));
  delete managed;
}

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
      incrementVersion(
          attribute(own(PyImport_ImportModule("torch.autograd.graph")), "increment_version")),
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

std::optional<DLTensor> Torch::viewOf(PyObject *tensor) const {
  DLTensor view;
  if (exchange->dltensor_from_py_object_no_sync(tensor, &view) < 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  if (!view.data && std::count(view.shape, view.shape + view.ndim, 0) == 0)
    return std::nullopt;
  return view;
}

bool Torch::isNegated(PyObject *tensor) const {
  return isTrue(PyObject_CallMethodObjArgs(tensor, isNegName.get(), nullptr));
}

bool Torch::needsGradient(PyObject *tensor) const {
  return isTrue(PyObject_GetAttr(tensor, requiresGradName.get())) &&
         isTrue(PyObject_CallNoArgs(isGradEnabled.get()));
}

void Torch::noteStore(PyObject *tensor) const {
  own(PyObject_CallFunctionObjArgs(incrementVersion.get(), tensor, nullptr));
}

bool Torch::wantsDeterminism() const { return isTrue(PyObject_CallNoArgs(isDeterministic.get())); }

std::optional<DLDataType> Torch::typeOf(PyObject *object) const {
  for (const auto &[dtype, type] : types)
    if (dtype.get() == object)
      return type;
  return std::nullopt;
}

PyObject *Torch::dtypeOf(DLDataType type) const {
  auto isIt = [&](const auto &entry) { return nameOf(entry.second) == nameOf(type); };
  return std::ranges::find_if(types, isIt)->first.get();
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

Tensor Torch::OwnStorage::allocate(const DLTensor &prototype, Stream) {
  const Gil gil;
  const Torch &torch = get();
  const Reference shape = tupleOf(std::span(prototype.shape, prototype.ndim),
                                  [](int64_t size) { return own(PyLong_FromLongLong(size)); });
  const Reference device = prototype.device.device_type == kDLCUDA
                               ? own(PyLong_FromLong(prototype.device.device_id))
                               : toPython("cpu");
  const Reference options =
      own(Py_BuildValue("{sOsO}", "dtype", torch.dtypeOf(prototype.dtype), "device", device.get()));
  Reference tensor =
      own(PyObject_Call(empty, own(PyTuple_Pack(1, shape.get())).get(), options.get()));
  const std::optional<DLTensor> view = torch.viewOf(tensor.get());
  if (!view)
    throw Error("torch.empty gave a tensor with no memory");
  return Tensor(new DLManagedTensorVersioned{
      .manager_ctx = tensor.release(), .deleter = dropObject, .dl_tensor = *view});
}

Reference Torch::wrap(Tensor tensor) const {
  DLManagedTensorVersioned *managed = tensor.release();
  if (managed->deleter == dropObject) {
    const Tensor owner(managed);
    return own(Py_NewRef(static_cast<PyObject *>(managed->manager_ctx)));
  }
  void *object = nullptr;
  check(exchange->managed_tensor_to_py_object_no_sync(managed, &object));
  return own(static_cast<PyObject *>(object));
}

void Torch::raiseOutOfMemory(const AllocationError &error) const {
  raise(attribute(module, "OutOfMemoryError").get(), error.what());
}

} // namespace attile::python
