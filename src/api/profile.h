// The profiler as users see it: one session for the process, which turns the engine's events and
// the user's own into a trace and into totals. Any thread may call any of this.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace glueball::profiler {

// The settings are MXNet's, as text. Those that are left out take their defaults.
void configure(const std::map<std::string, std::string>& settings);
// It also ends a pause.
void set_running(bool is_running);
void set_paused(bool is_paused);

// These do nothing unless the session is recording. A span lasts from `start`, by `now`, until now.
void add_span(std::string domain, std::string name, int64_t start);
void add_count(std::string domain, std::string name, int64_t value);
// `scope` is "global", "process" or "thread".
void add_marker(std::string domain, std::string name, std::string_view scope);
// Also files this thread's operators since `start` under `name`.
void add_custom_operator(const std::string& name, int64_t start);

// Writes the trace so far, in Chrome's format. If `is_finished`, recording stops and the next trace
// starts empty.
void save_trace(bool is_finished);
// Stops recording. With "continuous_dump", it writes a trace that has not been saved.
void end_session();

// As a "table" or as "json", sorted by "total", "avg", "min", "max" or "count".
std::string totals(std::string_view format, std::string_view sort_by, bool is_ascending,
                   bool reset);

}  // namespace glueball::profiler
