#include "runtime/python/native/KernelType.h"

#include "runtime/python/native/Arguments.h"
#include "runtime/python/native/Torch.h"

#include <algorithm>

namespace attile::python {
namespace {

constexpr const char *kHandleName = "attile.Kernel";

struct State {
  /// Loaded on first use, when everything that a decorated function refers to has been defined.
  std::optional<Kernel> kernel;
  std::string schedule;
  Device device = Device::Auto;
  bool deterministic = false;
};

struct KernelObject {
  PyObject base;
  State *state;
};

State &stateOf(PyObject *self) { return *reinterpret_cast<KernelObject *>(self)->state; }

const Kernel &kernelOf(PyObject *self) {
  std::optional<Kernel> &kernel = stateOf(self).kernel;
  if (kernel)
    return *kernel;
  const Reference handle = own(PyObject_CallMethod(self, "_load", nullptr));
  const auto *loaded = static_cast<const Kernel *>(PyCapsule_GetPointer(handle.get(), kHandleName));
  if (!loaded)
    throw PythonError();
  // Another thread may have loaded it meanwhile, and be running it.
  return kernel ? *kernel : kernel.emplace(*loaded);
}

/// `guarded`, with the places in a message passed through the subclass's `_locate`.
template <typename Body>
PyObject *guardedOn(PyObject *self, Body body) {
  return guarded([&] {
    try {
      return body();
    } catch (const AllocationError &error) {
      Torch::get().raiseOutOfMemory(error);
    } catch (const Error &error) {
      const Reference message = toPython(error.what());
      raise(errorType, textOf(own(PyObject_CallMethod(self, "_locate", "O", message.get())).get()));
    }
  });
}

Device deviceNamed(std::string_view name) {
  if (name == "auto")
    return Device::Auto;
  if (name == "cpu")
    return Device::Cpu;
  if (name == "cuda")
    return Device::Cuda;
  if (name == "emulator")
    return Device::Emulator;
  raise(PyExc_ValueError, "device must be 'auto', 'cpu', 'cuda' or 'emulator'");
}

PyObject *create(PyTypeObject *type, PyObject *, PyObject *keywords) {
  return guarded([&] {
    auto option = [&](const char *name, std::string_view otherwise) {
      PyObject *value = keywords ? PyDict_GetItemString(keywords, name) : nullptr;
      return value ? textOf(value) : otherwise;
    };
    auto state = std::make_unique<State>();
    state->schedule = option("schedule", "");
    state->device = deviceNamed(option("device", "auto"));
    PyObject *deterministic = keywords ? PyDict_GetItemString(keywords, "deterministic") : nullptr;
    state->deterministic = deterministic && check(PyObject_IsTrue(deterministic));
    Reference self = own(PyType_GenericAlloc(type, 0));
    reinterpret_cast<KernelObject *>(self.get())->state = state.release();
    return self;
  });
}

void destroy(PyObject *self) {
  PyTypeObject *type = Py_TYPE(self);
  delete &stateOf(self);
  reinterpret_cast<freefunc>(PyType_GetSlot(type, Py_tp_free))(self);
  Py_DECREF(reinterpret_cast<PyObject *>(type));
}

bool isDeterministic(PyObject *self) {
  return stateOf(self).deterministic || Torch::get().wantsDeterminism();
}

CallOptions optionsOf(PyObject *self, const Arguments &arguments) {
  return {.stream = arguments.stream(),
          .allocator = &Torch::get(),
          .device = stateOf(self).device,
          .schedule = stateOf(self).schedule,
          .deterministic = isDeterministic(self)};
}

PyObject *call(PyObject *self, PyObject *tuple, PyObject *keywords) {
  return guardedOn(self, [&] {
    const Kernel &kernel = kernelOf(self);
    const Arguments arguments(kernel, tuple, keywords);
    if (arguments.isOpaque() || arguments.needsGradient())
      return own(PyObject_CallMethod(self, arguments.isOpaque() ? "_dispatch" : "_record", "OO",
                                     tuple, keywords ? keywords : own(PyDict_New()).get()));
    const CallOptions options = optionsOf(self, arguments);
    CallEffects effects;
    auto outputs = withoutGil([&] { return kernel(arguments.inputs(), options, &effects); });
    for (const int parameter : effects.written)
      Torch::get().noteStore(arguments.objectOf(parameter));
    return arguments.results(std::move(outputs), effects.returnsTuple);
  });
}

/// A call for autograd or a graph to keep. Takes `(kwargs, empty)`. Gives all its outputs, how many
/// of them a forward pass saves, and whether the others form a tuple.
PyObject *callSaving(PyObject *self, PyObject *parameters) {
  PyObject *keywords = nullptr, *empty = nullptr;
  if (!PyArg_ParseTuple(parameters, "O!O", &PyDict_Type, &keywords, &empty))
    return nullptr;
  return guardedOn(self, [&] {
    const Kernel &kernel = kernelOf(self);
    const Reference none = own(PyTuple_New(0));
    const Arguments arguments(kernel, none.get(), keywords);
    CallOptions options = optionsOf(self, arguments);
    Torch::OwnStorage allocator(empty);
    options.allocator = &allocator;
    CallEffects effects;
    auto outputs = withoutGil([&] { return kernel(arguments.inputs(), options, &effects); });
    const Py_ssize_t saved = std::ranges::count_if(outputs, &Output::isSaved);
    return own(Py_BuildValue("OnO", arguments.results(std::move(outputs), true).get(), saved,
                             effects.returnsTuple ? Py_True : Py_False));
  });
}

/// Takes the names of parameters.
PyObject *forward(PyObject *self, PyObject *names) {
  return guardedOn(self, [&] {
    std::vector<std::string> wanted(PyTuple_Size(names));
    for (Py_ssize_t index = 0; index < PyTuple_Size(names); ++index)
      wanted[index] = textOf(PyTuple_GetItem(names, index));
    return makeHandle(kernelOf(self).forward(wanted));
  });
}

/// Takes `(results, saved)`.
PyObject *backward(PyObject *self, PyObject *parameters) {
  Py_ssize_t results = 0, saved = 0;
  if (!PyArg_ParseTuple(parameters, "nn", &results, &saved))
    return nullptr;
  return guardedOn(self, [&] { return makeHandle(kernelOf(self).backward(results, saved)); });
}

PyObject *parameterNames(PyObject *self, PyObject *) {
  return guardedOn(self, [&] {
    return tupleOf(kernelOf(self).parameters(), [](auto &it) { return toPython(it.name); });
  });
}

/// Takes a call's arguments, with a `(dtype, shape, strides)` for each tensor.
PyObject *describe(PyObject *self, PyObject *tuple, PyObject *keywords) {
  return guardedOn(self, [&] {
    const Kernel &kernel = kernelOf(self);
    const Arguments arguments(kernel, tuple, keywords, /*takesLayouts=*/true);
    const CallInfo info = withoutGil([&] { return kernel.describe(arguments.inputs()); });
    auto nameOf = [&](int parameter) {
      return toPython(parameter < 0 ? "" : kernel.parameters()[parameter].name);
    };
    const Reference outputs = tupleOf(info.outputs, [&](const OutputInfo &output) {
      return own(Py_BuildValue(
          "OOOiN", Torch::get().dtypeOf(output.type), tupleOf(output.formulas, toPython).get(),
          nameOf(output.parameter).get(), output.earlier, PyBool_FromLong(output.isSaved)));
    });
    return own(Py_BuildValue("ONOO", outputs.get(), PyBool_FromLong(info.returnsTuple),
                             tupleOf(info.written, nameOf).get(),
                             tupleOf(info.conditions, toPython).get()));
  });
}

/// The body of a method that takes `(args, kwargs, arch, stage="")` and only compiles.
template <typename Inspect>
PyObject *inspecting(PyObject *self, PyObject *parameters, Inspect inspect) {
  PyObject *tuple = nullptr, *keywords = nullptr;
  const char *arch = nullptr, *stage = "";
  if (!PyArg_ParseTuple(parameters, "O!O!s|s", &PyTuple_Type, &tuple, &PyDict_Type, &keywords,
                        &arch, &stage))
    return nullptr;
  return guardedOn(self, [&] {
    const Kernel &kernel = kernelOf(self);
    const Arguments arguments(kernel, tuple, keywords);
    const InspectOptions options = {.arch = arch,
                                    .schedule = stateOf(self).schedule,
                                    .readsTensors = true,
                                    .stream = arguments.stream(),
                                    .device = stateOf(self).device,
                                    .deterministic = isDeterministic(self)};
    return inspect(kernel, arguments.inputs(), options, stage);
  });
}

PyObject *ir(PyObject *self, PyObject *parameters) {
  return inspecting(self, parameters, [](auto &kernel, Inputs inputs, auto &options, auto stage) {
    return toPython(withoutGil([&] { return kernel.ir(inputs, stage, options); }));
  });
}

PyObject *html(PyObject *self, PyObject *parameters) {
  return inspecting(self, parameters, [](auto &kernel, Inputs inputs, auto &options, auto) {
    return toPython(withoutGil([&] { return kernel.html(inputs, options); }));
  });
}

PyObject *explain(PyObject *self, PyObject *parameters) {
  return inspecting(self, parameters, [](auto &kernel, Inputs inputs, auto &options, auto) {
    const CompileReport report = withoutGil([&] { return kernel.explain(inputs, options); });
    return own(Py_BuildValue("sssOO", report.arch.c_str(), report.schedule.c_str(),
                             report.resources.c_str(), tupleOf(report.remarks, toPython).get(),
                             toPython(report.str()).get()));
  });
}

Reference trialToPython(const Trial &trial) {
  return own(
      Py_BuildValue("sdO", trial.schedule.c_str(), trial.seconds, toPython(trial.error).get()));
}

/// Lets Ctrl-C end a search, which runs without the GIL.
void checkSignals(const Trial &) {
  const Gil gil;
  check(PyErr_CheckSignals());
}

/// Takes `(args, kwargs, seconds, progress)`.
PyObject *tune(PyObject *self, PyObject *parameters) {
  PyObject *tuple = nullptr, *keywords = nullptr;
  double seconds = 0;
  int progress = 0;
  if (!PyArg_ParseTuple(parameters, "O!O!dp", &PyTuple_Type, &tuple, &PyDict_Type, &keywords,
                        &seconds, &progress))
    return nullptr;
  return guardedOn(self, [&] {
    const Kernel &kernel = kernelOf(self);
    const Arguments arguments(kernel, tuple, keywords);
    const CallOptions options = optionsOf(self, arguments);
    const TuneReport report = withoutGil([&] {
      return kernel.tune(arguments.inputs(), options, {seconds, progress != 0, checkSignals});
    });
    return own(Py_BuildValue("OOOOO", trialToPython(report.best).get(),
                             trialToPython(report.before).get(),
                             tupleOf(report.trials, trialToPython).get(),
                             toPython(report.tunedFor).get(), toPython(report.cacheProblem).get()));
  });
}

PyMethodDef withKeywords(const char *name, PyCFunctionWithKeywords method) {
  return {name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(method)),
          METH_VARARGS | METH_KEYWORDS, nullptr};
}

} // namespace

Reference makeKernelType() {
  static PyMethodDef methods[] = {{"_ir", ir, METH_VARARGS, nullptr},
                                  {"_html", html, METH_VARARGS, nullptr},
                                  {"_explain", explain, METH_VARARGS, nullptr},
                                  {"_tune", tune, METH_VARARGS, nullptr},
                                  withKeywords("_call", call),
                                  {"_call_saving", callSaving, METH_VARARGS, nullptr},
                                  withKeywords("_describe", describe),
                                  {"_forward", forward, METH_VARARGS, nullptr},
                                  {"_backward", backward, METH_VARARGS, nullptr},
                                  {"_parameter_names", parameterNames, METH_NOARGS, nullptr},
                                  {}};
  static PyType_Slot slots[] = {{Py_tp_new, reinterpret_cast<void *>(create)},
                                {Py_tp_dealloc, reinterpret_cast<void *>(destroy)},
                                {Py_tp_methods, methods},
                                {}};
  static PyType_Spec spec = {"attile._native.Kernel", sizeof(KernelObject), 0,
                             Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE, slots};
  return own(PyType_FromSpec(&spec));
}

Reference makeHandle(Kernel kernel) {
  return own(PyCapsule_New(new Kernel(std::move(kernel)), kHandleName, [](PyObject *handle) {
    delete static_cast<Kernel *>(PyCapsule_GetPointer(handle, kHandleName));
  }));
}

} // namespace attile::python
