#include "plan/prologue.h"

#include <cstring>

#include "core/borrowing.h"
#include "core/buffer.h"
#include "core/host_allocator.h"
#include "core/locks.h"
#include "plan/program.h"

namespace glueball::plan {
namespace {

using ProloguesLock = Lock<struct ProloguesState, LockLevel::kOuter>;

// Only scalars and their broadcasts, which are all that operators make.
bool are_equal_constants(const Array& a, const Array& b) {
  const size_t bytes = size_of(a.dtype());
  if (a.buffer()->bytes() != bytes || b.buffer()->bytes() != bytes) return false;
  // On a GPU, equal scalars share their memory.
  return a.device().is_host() ? std::memcmp(a.data(), b.data(), bytes) == 0 : a.data() == b.data();
}

bool are_equal_values(const Graph::Value& a, const Graph::Value& b) {
  return a.source == b.source && a.index == b.index && a.device == b.device &&
         a.layout == b.layout && (!a.constant || are_equal_constants(a.constant, b.constant));
}

// Whether it is large, and nobody else can reach its memory.
bool may_shed(const Array& result, const Graph& graph, Arrays arguments) {
  const auto is_same = [&](const Array& other) { return other && other.is_alias_of(result); };
  return result.buffer()->bytes() >= kMappedBytes && !result.buffer()->is_shared() &&
         std::ranges::none_of(arguments, is_same) &&
         std::ranges::none_of(graph.values, is_same, &Graph::Value::constant);
}

}  // namespace

Prologue::Prologue(Graph graph, std::vector<ValueId> outputs) : graph_(std::move(graph)) {
  graph_.outputs = std::move(outputs);
  graph_.inputs.clear();
  graph_.random_keys.clear();
  prune(graph_);
  for (const Graph::Value& value : graph_.values) {
    if (value.source == Graph::Source::kInput) arguments_read_.push_back(value.index);
  }
}

Prologue::Version Prologue::version_of(const Array& array) {
  return {array.buffer()->version(), array.buffer_offset()};
}

std::shared_ptr<const ArrayList> Prologue::results(Arrays arguments) {
  {
    const ProloguesLock lock;
    const auto is_current = [&](const Version& version, size_t argument) {
      return version == version_of(arguments[argument]);
    };
    if (results_ &&
        std::equal(versions_.begin(), versions_.end(), arguments_read_.begin(), is_current)) {
      return results_;
    }
  }

  // Without the lock, so two threads may compute the same. The arguments must stay as they were
  // when the plan was chosen for them.
  const UninterruptedScope uninterrupted;
  std::vector<Version> versions;
  versions.reserve(arguments_read_.size());
  for (const size_t argument : arguments_read_) versions.push_back(version_of(arguments[argument]));
  const ModeScope paused(&Modes::recording, false);
  const BorrowingScope borrowing;  // the nodes were made for the strides that were traced
  auto results = std::make_shared<const ArrayList>(interpret(graph_, arguments));

  const ProloguesLock lock;
  if (!results_) {  // any later ones are of weights that change, and not worth shedding
    for (const Array& result : *results) {
      if (may_shed(result, graph_, arguments)) result.buffer()->end_loans();
    }
  }
  versions_ = std::move(versions);
  return results_ = std::move(results);
}

size_t Prologue::result_bytes() const {
  size_t bytes = 0;
  for (const ValueId output : graph_.outputs) {
    const Graph::Value& value = graph_.values[output];
    bytes += value.constant ? value.constant.buffer()->bytes() : value.layout.bytes();
  }
  return bytes;
}

bool Prologue::equals(const Prologue& other) const {
  const Graph& a = graph_;
  const Graph& b = other.graph_;
  return a.outputs == b.outputs &&
         std::equal(a.nodes.begin(), a.nodes.end(), b.nodes.begin(), b.nodes.end(),
                    are_equal_nodes) &&
         std::equal(a.values.begin(), a.values.end(), b.values.begin(), b.values.end(),
                    are_equal_values);
}

}  // namespace glueball::plan
