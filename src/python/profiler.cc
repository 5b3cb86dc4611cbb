// The profiler's session, and its raw events for the benchmarks.
#include "core/profiler.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>

#include "api/profile.h"
#include "python/blocking.h"
#include "python/module.h"

namespace glueball::python {
namespace {

void bind_events(nb::module_& module) {
  module.def("profiler_clock", profiler::now);
  module.def("profile", [](bool operators, bool plan_steps, bool memory) {
    profiler::recorded_subjects = operators * profiler::kOperator |
                                  plan_steps * profiler::kPlanStep | memory * profiler::kMemory;
  });
  module.def("profile_tasks",
             [] { profiler::recorded_subjects = profiler::kPlanStep | profiler::kTasks; });
  module.def("take_profile", [] {
    nb::list rows;
    for (const profiler::Event& event : profiler::take_events()) {
      const char* subject = event.subject == profiler::kOperator   ? "operator"
                            : event.subject == profiler::kPlanStep ? "plan"
                            : event.subject == profiler::kTasks    ? "tasks"
                                                                   : "memory";
      rows.append(
          nb::make_tuple(subject, event.name.c_str(), event.thread, event.start, event.amount));
    }
    return rows;
  });
}

}  // namespace

void bind_profiler(nb::module_& module) {
  bind_events(module);
  module.attr("HAS_PROFILER") = profiler::kIsBuilt;
  // The values come as bytes, since a file's name need not be UTF-8.
  module.def("configure_profiler", [](const nb::dict& given) {
    std::map<std::string, std::string> settings;
    for (const auto [key, value] : given)
      settings.emplace(to_text(key), view_of(nb::cast<nb::bytes>(value)));
    profiler::configure(settings);
  });
  module.def("run_profiler", profiler::set_running);
  module.def("pause_profiler", profiler::set_paused);
  module.def("profile_span", profiler::add_span);
  module.def("profile_count", profiler::add_count);
  module.def("profile_marker", profiler::add_marker);
  module.def("profile_custom_operator", profiler::add_custom_operator);
  module.def("save_profile", profiler::save_trace);
  module.def("end_profile", profiler::end_session);
  module.def("profile_totals", profiler::totals);
}

}  // namespace glueball::python
