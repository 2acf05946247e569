#include "bindings.hpp"

#include <convoy/backends/backends.hpp>
#include <convoy/backends/threads.hpp>
#include <convoy/core/error.hpp>

#include <nanobind/stl/pair.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include <cstring>

namespace convoy::python {
namespace {

const char* class_of(ErrorKind kind) {
    switch (kind) {
    case ErrorKind::invalid_argument: return "InvalidArgumentError";
    case ErrorKind::unsupported: return "UnsupportedError";
    case ErrorKind::unavailable: return "UnavailableError";
    case ErrorKind::bad_file: return "BadFileError";
    case ErrorKind::out_of_memory: return "OutOfMemoryError";
    case ErrorKind::device_failure: break;
    }
    return "Error";
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
    try {
        std::rethrow_exception(thrown);
    } catch (const Error& error) {
        const nb::object type = nb::module_::import_("convoy.errors").attr(class_of(error.kind()));
        // A message may quote a path or a file, which need not be UTF-8.
        const auto length = static_cast<Py_ssize_t>(std::strlen(error.what()));
        const nb::object message = nb::steal(PyUnicode_DecodeUTF8(error.what(), length, "backslashreplace"));
        PyErr_SetObject(type.ptr(), message.ptr());
    }
}

} // namespace
} // namespace convoy::python

NB_MODULE(_native, module) {
    using namespace convoy;
    using namespace convoy::python;
    // Other libraries' caches keep objects past the interpreter's end, and nothing is printed unless asked.
    nb::set_leak_warnings(false);
    nb::register_exception_translator(translate);
    module.attr("version") = CONVOY_VERSION;
    module.attr("most_threads") = most_threads;

    nb::class_<Device>(module, "Device")
        .def_prop_ro("name", &Device::name)
        .def_prop_ro("description", &Device::description)
        .def("set_threads", set_threads)
        .def("use_openmp_threads", use_openmp_threads)
        .def("prefer_openmp_threads", prefer_openmp_threads);
    module.def("open_device", open_device, WithoutGil());
    module.def(
        "choose_device",
        [](std::string_view choice) {
            const auto [device, fallback_reason] = choose_device(choice);
            return std::pair(device, fallback_reason);
        },
        WithoutGil());

    bind_ops(module);
    bind_plans(module);
    bind_network(module);
    bind_results(module);
    bind_runner(module);
    bind_evaluation(module);
}
