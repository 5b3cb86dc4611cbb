// The recorder of operator calls. `mx.sym.Recorder` wraps it.
#include "symbol/recorder.h"

#include <nanobind/stl/map.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "python/interpreter.h"
#include "python/module.h"

namespace glueball::python {
namespace {

// `function()` returns a list of arrays. A recorder takes it for one call of the operator.
nb::object call_as_operator(const std::string& op, const ArrayList& inputs,
                            const TextAttributes& settings, nb::handle function) {
  CallRecorder* recorder = CallRecorder::current();
  if (recorder == nullptr) return call_python(function);
  const ModeScope unheard(&Modes::tracing_calls, false);
  nb::object results = call_python(function);
  recorder->note(op, inputs, settings, nb::cast<ArrayList>(results));
  return results;
}

}  // namespace

void bind_recorder(nb::module_& module) {
  nb::class_<CallRecorder>(module, "CallRecorder")
      .def(nb::init<>())
      // The thread points to it meanwhile, so it must not die.
      .def("start",
           [](CallRecorder& self) {
             self.start();
             nb::find(self).inc_ref();
           })
      .def("stop",
           [](CallRecorder& self) {
             if (self.stop()) nb::find(self).dec_ref();
           })
      .def("name", &CallRecorder::name)
      .def("has_made", &CallRecorder::has_made)
      .def("recording_of", [](CallRecorder& self, const ArrayList& results) {
        CallRecorder::Recording recording = self.recording_of(results);
        return std::pair(std::move(recording.symbol), std::move(recording.variables));
      });
  module.def("is_recording_calls", [] { return CallRecorder::current() != nullptr; });
  module.def("call_as_operator", call_as_operator);
  module.def("note_own_gradient", [](const ArrayList& results) {
    if (CallRecorder* recorder = CallRecorder::current()) {
      recorder->note_obstacle(results, "an autograd.Function, whose gradient is Python code");
    }
  });
}

}  // namespace glueball::python
