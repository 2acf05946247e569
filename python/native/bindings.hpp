#pragma once

#include <nanobind/nanobind.h>

namespace convoy::python {

namespace nb = nanobind;
using WithoutGil = nb::call_guard<nb::gil_scoped_release>;

void bind_ops(nb::module_& module);
void bind_plans(nb::module_& module);
void bind_network(nb::module_& module);
void bind_results(nb::module_& module);
void bind_runner(nb::module_& module);
void bind_evaluation(nb::module_& module);

} // namespace convoy::python
