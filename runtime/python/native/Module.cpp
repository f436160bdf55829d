// The extension `attile._native`. Its types are in attile/_native.pyi.
#include "runtime/python/native/KernelType.h"
#include "runtime/python/native/Torch.h"

#include <attile/system.h>

namespace attile::python {
namespace {

Reference kernelsOf(const Module &module) {
  return tupleOf(module.kernelNames(), [&](const std::string &name) {
    const Kernel kernel = module.kernel(name);
    return own(Py_BuildValue("sOO", name.c_str(), toPython(kernel.docstring()).get(),
                             makeHandle(kernel).get()));
  });
}

PyObject *load(PyObject *, PyObject *parameters) {
  const char *path = nullptr;
  if (!PyArg_ParseTuple(parameters, "y", &path))
    return nullptr;
  return guarded([&] { return kernelsOf(withoutGil([&] { return Module::load(path); })); });
}

PyObject *compile(PyObject *, PyObject *parameters) {
  PyObject *source = nullptr;
  const char *path = nullptr;
  if (!PyArg_ParseTuple(parameters, "Uy", &source, &path))
    return nullptr;
  return guarded([&] {
    const std::string_view text = textOf(source);
    return kernelsOf(withoutGil([&] { return Module::compile(text, path); }));
  });
}

PyObject *libraryNames(PyObject *, PyObject *) {
  return guarded([] { return tupleOf(Module::libraryNames(), toPython); });
}

PyObject *addToolFolder(PyObject *, PyObject *parameters) {
  const char *folder = nullptr;
  if (!PyArg_ParseTuple(parameters, "y", &folder))
    return nullptr;
  return guarded([&] {
    searchForTools(folder);
    return own(Py_NewRef(Py_None));
  });
}

PyObject *synchronizeGpu(PyObject *, PyObject *parameters) {
  DLDevice device = {kDLCUDA, 0};
  if (!PyArg_ParseTuple(parameters, "i", &device.device_id))
    return nullptr;
  return guarded([&] {
    withoutGil(
        [device, stream = Torch::get().currentStream(device)] { synchronize(device, stream); });
    return own(Py_NewRef(Py_None));
  });
}

Reference makeModule() {
  static PyMethodDef functions[] = {{"load", load, METH_VARARGS, nullptr},
                                    {"compile", compile, METH_VARARGS, nullptr},
                                    {"library_names", libraryNames, METH_NOARGS, nullptr},
                                    {"search_for_tools", addToolFolder, METH_VARARGS, nullptr},
                                    {"synchronize", synchronizeGpu, METH_VARARGS, nullptr},
                                    {}};
  static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "attile._native", nullptr, -1, functions};

  errorType = own(PyErr_NewExceptionWithDoc("attile.Error", "A bad kernel, or a bad call of one.",
                                            PyExc_RuntimeError, nullptr))
                  .release();
  Torch::get();
  Reference module = own(PyModule_Create(&definition));
  check(PyModule_AddStringConstant(module.get(), "__version__", ATTILE_VERSION));
  check(PyModule_AddObjectRef(module.get(), "Error", errorType));
  check(PyModule_AddObjectRef(module.get(), "Kernel", makeKernelType().get()));
  return module;
}

} // namespace
} // namespace attile::python

PyMODINIT_FUNC PyInit__native() { return attile::python::guarded(attile::python::makeModule); }
