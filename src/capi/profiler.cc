// The C API: the profiler, and the caller's own spans, counters and markers.
#include "core/profiler.h"

#include "api/profile.h"
#include "capi/handles.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

struct ProfileObject final : Object {
  static constexpr const char* kKind = "an object of the profiler";
  ProfileObject(std::string domain, std::string name)
      : domain(std::move(domain)), name(std::move(name)) {}

  std::string domain;
  std::string name;
  std::optional<int64_t> start;
  int64_t count = 0;
};

int create_in_domain(const char* function, ProfileHandle domain, const char* name,
                     ProfileHandle* out) {
  return guarded(function, [&] {
    give_new<ProfileObject>(out, object_of<ProfileObject>(domain, "domain")->name,
                            not_null(name, "the name"));
  });
}

void require_own_process(int profile_process) {
  require(profile_process == 0, "there are no servers to profile, but profile_process is {}",
          profile_process);
}

std::string_view choice_numbered(int number, std::initializer_list<std::string_view> choices,
                                 std::string_view name) {
  require(number >= 0 && number < std::ssize(choices), "expected a {} below {}, got {}", name,
          choices.size(), number);
  return choices.begin()[number];
}

}  // namespace

int MXSetProfilerConfig(int num_params, const char* const* keys, const char* const* vals) {
  return guarded(__func__, [&] { profiler::configure(to_map(to_pairs(keys, vals, num_params))); });
}

int MXSetProcessProfilerConfig(int num_params, const char* const* keys, const char* const* vals,
                               KVStoreHandle /*store*/) {
  return MXSetProfilerConfig(num_params, keys, vals);
}

int MXSetProcessProfilerState(int state, int profile_process, KVStoreHandle /*store*/) {
  return guarded(__func__, [&] {
    require_own_process(profile_process);
    profiler::set_running(state != 0);
  });
}

int MXSetProfilerState(int state) { return MXSetProcessProfilerState(state, 0, nullptr); }

int MXProcessProfilePause(int paused, int profile_process, KVStoreHandle /*store*/) {
  return guarded(__func__, [&] {
    require_own_process(profile_process);
    profiler::set_paused(paused != 0);
  });
}

int MXProfilePause(int paused) { return MXProcessProfilePause(paused, 0, nullptr); }

int MXDumpProcessProfile(int finished, int profile_process, KVStoreHandle /*store*/) {
  return guarded(__func__, [&] {
    require_own_process(profile_process);
    profiler::save_trace(finished != 0);
  });
}

int MXDumpProfile(int finished) { return MXDumpProcessProfile(finished, 0, nullptr); }

int MXAggregateProfileStatsPrintEx(const char** out_str, int reset, int format, int sort_by,
                                   int ascending) {
  return guarded(__func__, [&] {
    thread_local std::string kept;
    not_null(out_str, "out_str");
    kept = profiler::totals(
        choice_numbered(format, {"table", "json"}, "format"),
        choice_numbered(sort_by, {"total", "avg", "min", "max", "count"}, "sort_by"),
        ascending != 0, reset != 0);
    *out_str = kept.c_str();
  });
}

int MXAggregateProfileStatsPrint(const char** out_str, int reset) {
  return MXAggregateProfileStatsPrintEx(out_str, reset, 0, 0, 0);
}

int MXProfileCreateDomain(const char* domain, ProfileHandle* out) {
  return guarded(__func__, [&] { give_new<ProfileObject>(out, "", not_null(domain, "domain")); });
}

int MXProfileCreateEvent(const char* event_name, ProfileHandle* out) {
  return guarded(
      __func__, [&] { give_new<ProfileObject>(out, "event", not_null(event_name, "event_name")); });
}

int MXProfileCreateTask(ProfileHandle domain, const char* task_name, ProfileHandle* out) {
  return create_in_domain(__func__, domain, task_name, out);
}

int MXProfileCreateFrame(ProfileHandle domain, const char* frame_name, ProfileHandle* out) {
  return create_in_domain(__func__, domain, frame_name, out);
}

int MXProfileCreateCounter(ProfileHandle domain, const char* counter_name, ProfileHandle* out) {
  return create_in_domain(__func__, domain, counter_name, out);
}

int MXProfileDestroyHandle(ProfileHandle frame_handle) {
  return free_handle<ProfileObject>(__func__, frame_handle);
}

int MXProfileDurationStart(ProfileHandle duration_handle) {
  return guarded(__func__,
                 [&] { object_of<ProfileObject>(duration_handle)->start = profiler::now(); });
}

int MXProfileDurationStop(ProfileHandle duration_handle) {
  return guarded(__func__, [&] {
    const auto span = object_of<ProfileObject>(duration_handle);
    const std::optional<int64_t> start = std::exchange(span->start, std::nullopt);
    if (!start) fail("'{}' was stopped without being started", span->name);
    profiler::add_span(span->domain, span->name, *start);
  });
}

int MXProfileSetCounter(ProfileHandle counter_handle, uint64_t value) {
  return guarded(__func__, [&] {
    const auto counter = object_of<ProfileObject>(counter_handle);
    profiler::add_count(counter->domain, counter->name,
                        counter->count = static_cast<int64_t>(value));
  });
}

int MXProfileAdjustCounter(ProfileHandle counter_handle, int64_t value) {
  return guarded(__func__, [&] {
    const auto counter = object_of<ProfileObject>(counter_handle);
    profiler::add_count(counter->domain, counter->name, counter->count += value);
  });
}

int MXProfileSetMarker(ProfileHandle domain, const char* instant_marker_name, const char* scope) {
  return guarded(__func__, [&] {
    profiler::add_marker(object_of<ProfileObject>(domain, "domain")->name,
                         not_null(instant_marker_name, "instant_marker_name"),
                         scope != nullptr ? scope : "process");
  });
}
