// CPython's limited API, with references that release themselves and errors as C++ exceptions.
#pragma once

#include <Python.h>

#include <attile/error.h>

#include <memory>
#include <string>
#include <string_view>

namespace attile::python {

/// Thrown once a Python exception has been set.
struct PythonError {};

struct Release {
  void operator()(PyObject *object) const { Py_DECREF(object); }
};
using Reference = std::unique_ptr<PyObject, Release>;

/// Takes the result of a function that returns a new reference, or null on an error.
inline Reference own(PyObject *object) {
  if (!object)
    throw PythonError();
  return Reference(object);
}

/// Takes the result of a function that returns a negative number on an error.
inline int check(int status) {
  if (status < 0)
    throw PythonError();
  return status;
}

/// Valid as long as `string`.
inline std::string_view textOf(PyObject *string) {
  Py_ssize_t size = 0;
  const char *text = PyUnicode_AsUTF8AndSize(string, &size);
  if (!text)
    throw PythonError();
  return {text, static_cast<size_t>(size)};
}

/// Messages quote source and paths, which need not be UTF-8.
inline Reference toPython(std::string_view text) {
  return own(PyUnicode_DecodeUTF8(text.data(), static_cast<Py_ssize_t>(text.size()), "replace"));
}

template <typename Range, typename Convert>
Reference tupleOf(Range &&range, Convert convert) {
  Reference tuple = own(PyTuple_New(std::ssize(range)));
  Py_ssize_t index = 0;
  for (auto &item : range)
    PyTuple_SetItem(tuple.get(), index++, convert(item).release());
  return tuple;
}

[[noreturn]] inline void raise(PyObject *type, std::string_view message) {
  PyErr_SetObject(type, toPython(message).get());
  throw PythonError();
}

/// `attile.Error`.
inline PyObject *errorType = nullptr;

/// The boundary of every function that Python calls: no C++ exception gets past it.
template <typename Body>
PyObject *guarded(Body body) noexcept {
  try {
    return body().release();
  } catch (const PythonError &) {
    return nullptr;
  } catch (const std::bad_alloc &) {
    return PyErr_NoMemory();
  } catch (const std::exception &error) {
    return PyErr_Format(errorType, "%s", error.what());
  }
}

/// Holds the GIL, inside `withoutGil` or not.
class Gil {
public:
  Gil() = default;
  Gil(const Gil &) = delete;
  ~Gil() { PyGILState_Release(state); }

private:
  PyGILState_STATE state = PyGILState_Ensure();
};

template <typename Body>
auto withoutGil(Body body) {
  const std::unique_ptr<PyThreadState, decltype(&PyEval_RestoreThread)> released(
      PyEval_SaveThread(), PyEval_RestoreThread);
  return body();
}

} // namespace attile::python
