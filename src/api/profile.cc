#include "api/profile.h"

#include <pthread.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <nlohmann/json.hpp>
#include <tuple>
#include <vector>

#include "api/listing.h"
#include "core/check.h"
#include "core/locks.h"
#include "core/profiler.h"
#include "data/settings.h"
#include "formats/saving.h"

namespace glueball::profiler {
namespace {

using Json = nlohmann::ordered_json;
using SessionLock = Lock<struct SessionState, LockLevel::kMiddle>;

constexpr const char* kCustomDomain = "Custom Operator";

// The first three have totals, in the sections below.
enum Kind : uint8_t { kSpan, kBytes, kCount, kMarker };
struct Section {
  const char* name;
  const char* unit;
  double amounts_per_unit;
};
constexpr Section kSections[] = {{"Time", "ms", 1e6}, {"Memory", "kB", 1e3}, {"Counters", "", 1}};

struct Record {
  Kind kind;
  std::string domain;
  std::string name;
  uint64_t thread;
  int64_t start;
  int64_t amount;  // for a marker, the letter of its track
};

struct Tally {
  int64_t count = 0;
  double total = 0;
  double min = std::numeric_limits<double>::infinity();
  double max = -std::numeric_limits<double>::infinity();

  double figure(std::string_view name) const {
    if (name == "total") return total;
    if (name == "avg") return total / static_cast<double>(count);
    return name == "min" ? min : name == "max" ? max : static_cast<double>(count);
  }
};
using Tallies = std::map<std::tuple<Kind, std::string, std::string>, Tally>;

uint64_t this_thread() { return (uint64_t)pthread_self(); }  // an integer or a pointer, by platform

// Its methods need the lock.
struct Session {
  // Never destroyed, since other threads may still record at exit.
  static Session& get() {
    static auto& session = *new Session;
    return session;
  }

  // A forked child records nothing until it is told to.
  bool is_recording() const { return is_running && !is_paused && process == getpid(); }

  void switch_to(bool running, bool paused) {
    is_running = running;
    is_paused = paused;
    process = getpid();
    recorded_subjects = is_recording() ? subjects : 0;
  }

  void keep(Record record) {
    if (record.kind != kMarker) {
      const double amount =
          static_cast<double>(record.amount) / kSections[record.kind].amounts_per_unit;
      Tally& tally = tallies[{record.kind, record.domain, record.name}];
      tally = {tally.count + 1, tally.total + amount, std::min(tally.min, amount),
               std::max(tally.max, amount)};
    }
    trace.push_back(std::move(record));
    is_saved = false;
  }

  // Takes the engine's events. Those of this thread since `start` belong to a custom operator.
  void collect(const std::string& custom = "", int64_t start = 0) {
    for (Event& event : take_events()) {
      Record record{kSpan,
                    event.subject == kOperator ? "operator" : "plan",
                    std::move(event.name),
                    event.thread,
                    event.start,
                    event.amount};
      if (event.subject == kMemory) {
        record.kind = kBytes;
        record.domain = "Device Storage";
      } else if (!custom.empty() && event.thread == this_thread() && event.start >= start) {
        record.domain = kCustomDomain;
        record.name = text("{}::{}", custom, record.name);
      }
      keep(std::move(record));
    }
  }

  std::string path = "profile.json";
  uint32_t subjects = kOperator | kPlanStep | kMemory;
  bool saves_at_end = true;

  bool is_running = false;
  bool is_paused = false;
  pid_t process = getpid();
  std::vector<Record> trace;
  bool is_saved = true;
  Tallies tallies;
};

void add_record(Kind kind, std::string domain, std::string name, int64_t start, int64_t amount) {
  const SessionLock lock;
  if (!Session::get().is_recording()) return;
  Session::get().keep({kind, std::move(domain), std::move(name), this_thread(), start, amount});
}

std::string to_text(const Json& json, int indent) {
  return json.dump(indent, ' ', true, Json::error_handler_t::replace);
}

// Threads are numbered as they first appear.
std::string trace_text(const std::vector<Record>& records) {
  std::map<uint64_t, size_t> threads;
  Json events = Json::array();
  for (const Record& record : records) {
    Json event;
    event["name"] = record.name;
    event["cat"] = record.domain;
    event["pid"] = getpid();
    event["tid"] = threads.emplace(record.thread, threads.size()).first->second;
    event["ts"] = static_cast<double>(record.start) / 1e3;
    event["ph"] = record.kind == kSpan ? "X" : record.kind == kMarker ? "i" : "C";
    if (record.kind == kSpan) {
      event["dur"] = static_cast<double>(record.amount) / 1e3;
    } else if (record.kind == kMarker) {
      event["s"] = std::string(1, static_cast<char>(record.amount));
    } else {
      event["args"][record.name] = record.amount;
    }
    events.push_back(std::move(event));
  }
  Json trace;
  trace["traceEvents"] = std::move(events);
  trace["displayTimeUnit"] = "ms";
  return to_text(trace, -1);
}

// By section, domain, name and column, with each domain's rows in order.
Json summary_of(const Tallies& tallies, std::string_view sort_by, bool is_ascending) {
  std::multimap<double, const Tallies::value_type*> rows;
  for (const auto& row : tallies)
    rows.emplace((is_ascending ? 1 : -1) * row.second.figure(sort_by), &row);
  Json summary;
  for (const Section& section : kSections) summary[section.name] = Json::object();
  for (const auto& [figure, row] : rows) {
    const auto& [kind, domain, name] = row->first;
    const Tally& tally = row->second;
    Json& columns = summary[kSections[kind].name][domain][name];
    columns["Count"] = tally.count;
    // A sum of sizes at different moments would mean nothing.
    if (kind == kSpan) columns["Total"] = tally.total;
    columns["Min"] = tally.min;
    columns["Max"] = tally.max;
    columns["Avg"] = tally.figure("avg");
  }
  return summary;
}

std::string table_of(const std::string& domain, const Json& rows, std::string_view unit) {
  size_t width = std::string_view("Name").size();
  for (const auto& row : rows.items()) width = std::max(width, row.key().size());
  std::string heading = text("{:{}}{:>10}", "Name", width, "Count");
  for (const auto& column : rows.front().items()) {
    if (column.key() == "Count") continue;
    heading += text("{:>16}", unit.empty() ? column.key() : text("{} ({})", column.key(), unit));
  }
  std::string table =
      text("\n{}\n{}\n{}\n{}\n", without_controls(domain), std::string(domain.size(), '='), heading,
           std::string(heading.size(), '-'));
  for (const auto& row : rows.items()) {
    table += text("{:{}}", without_controls(row.key()), width);
    for (const Json& figure : row.value()) {
      table += figure.is_number_integer() ? text("{:10}", figure.get<int64_t>())
                                          : text("{:16.4f}", figure.get<double>());
    }
    table += '\n';
  }
  return table;
}

}  // namespace

void configure(const std::map<std::string, std::string>& given) {
  Settings settings(given);
  const std::string path =
      std::filesystem::absolute(settings.get("filename", std::string("profile.json")));
  const bool wants_all = settings.get("profile_all", false);
  const auto mask = [&](const char* name, Subject subject) -> uint32_t {
    return settings.get(name, true) || wants_all ? subject : 0U;
  };
  const uint32_t subjects = mask("profile_imperative", kOperator) |
                            mask("profile_symbolic", kPlanStep) | mask("profile_memory", kMemory);
  const bool saves_at_end = settings.get("continuous_dump", true);
  settings.choice("profile_process", {"worker"});
  settings.pass_over({"profile_api", "dump_period", "aggregate_stats"});
  if (const std::vector<std::string> unknown = settings.unread(); !unknown.empty()) {
    fail(ErrorKind::kValue, "the profiler has no setting '{}'", unknown.front());
  }

  const SessionLock lock;
  Session& session = Session::get();
  if (path != session.path) {
    session.collect();
    session.trace.clear();
    session.is_saved = true;
  }
  session.path = path;
  session.subjects = subjects;
  session.saves_at_end = saves_at_end;
  session.switch_to(session.is_running, session.is_paused);
}

void set_running(bool is_running) {
  require(kIsBuilt || !is_running, "this build has no profiler: build with GLUEBALL_PROFILER=ON");
  const SessionLock lock;
  Session::get().switch_to(is_running, false);
}

void set_paused(bool is_paused) {
  const SessionLock lock;
  Session::get().switch_to(Session::get().is_running, is_paused);
}

void add_span(std::string domain, std::string name, int64_t start) {
  add_record(kSpan, std::move(domain), std::move(name), start, now() - start);
}

void add_count(std::string domain, std::string name, int64_t value) {
  add_record(kCount, std::move(domain), std::move(name), now(), value);
}

void add_marker(std::string domain, std::string name, std::string_view scope) {
  const bool is_of_thread = scope == "thread" || scope == "task" || scope == "marker";
  if (!is_of_thread && scope != "global" && scope != "process") {
    fail(ErrorKind::kValue, "expected the scope 'global', 'process' or 'thread', got '{}'", scope);
  }
  add_record(kMarker, std::move(domain), std::move(name), now(), is_of_thread ? 't' : scope[0]);
}

void add_custom_operator(const std::string& name, int64_t start) {
  add_span(kCustomDomain, name + "::pure_python", start);
  const SessionLock lock;
  if (Session::get().is_recording()) Session::get().collect(name, start);
}

void save_trace(bool is_finished) {
  Session& session = Session::get();
  std::string path;
  std::vector<Record> records;
  {
    const SessionLock lock;
    if (is_finished) session.switch_to(false, false);
    session.collect();
    path = session.path;
    records = session.trace;
  }
  const std::string trace = trace_text(records);
  write_file(path, [&](Writer& writer) { writer.write(trace.data(), trace.size()); });
  const SessionLock lock;
  session.is_saved = session.trace.size() == records.size();
  if (is_finished) session.trace.clear();
}

void end_session() {
  {
    const SessionLock lock;
    Session& session = Session::get();
    if (session.process != getpid()) return;
    session.switch_to(false, false);
    session.collect();
    if (session.is_saved || !session.saves_at_end) return;
  }
  save_trace(false);
}

std::string totals(std::string_view format, std::string_view sort_by, bool is_ascending,
                   bool reset) {
  Parameter{.name = "format", .choices = {"table", "json"}}.check_choice(format);
  Parameter{.name = "sort_by", .choices = {"total", "avg", "min", "max", "count"}}.check_choice(
      sort_by);
  Tallies tallies;
  {
    const SessionLock lock;
    Session::get().collect();
    tallies = Session::get().tallies;
    if (reset) Session::get().tallies.clear();
  }
  Json summary = summary_of(tallies, sort_by, is_ascending);
  if (format == "json") {
    for (const Section& section : kSections) summary["Unit"][section.name] = section.unit;
    return to_text(summary, 2);
  }
  std::string tables = "Profile Statistics:\n";
  for (const Section& section : kSections) {
    for (const auto& domain : summary[section.name].items()) {
      tables += table_of(domain.key(), domain.value(), section.unit);
    }
  }
  return tables;
}

}  // namespace glueball::profiler
