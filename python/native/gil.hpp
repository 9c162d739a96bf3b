// Taking and releasing the GIL, also while Python is exiting.
//
// Python then ends any other thread that asks for the GIL, by an unwinding that aborts the process
// when it meets a destructor. Such a thread is parked instead, as Python itself does from 3.14 on.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace towline::python {

template <class Take>
auto take_gil_or_park(const Take& take) noexcept {
  try {
    return take();
  } catch (...) {
    while (true) ::pause();
  }
}

class WithoutGil {
 public:
  WithoutGil() = default;
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;
  ~WithoutGil() {
    take_gil_or_park([&] { PyEval_RestoreThread(thread_); });
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

class WithGil {
 public:
  WithGil() = default;
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
  ~WithGil() { PyGILState_Release(state_); }

 private:
  static PyGILState_STATE take() {
    while (Py_IsInitialized() == 0) ::pause();
    return take_gil_or_park(PyGILState_Ensure);
  }

  PyGILState_STATE state_ = take();
};

}  // namespace towline::python
