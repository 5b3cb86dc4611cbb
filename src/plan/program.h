// A function lowered to primitives, with its backward pass if it was traced while recording.
//
// Graph inputs:  the function's arguments, then one head gradient for each of `heads`.
// Graph outputs: the function's results, `forward_writes` and samples; then `gradients` and
// `backward_writes`.
#pragma once

#include <vector>

#include "autograd/tape.h"
#include "glueball/compiled_function.h"
#include "trace/trace.h"

namespace glueball::plan {

struct Program {
  Graph graph;
  size_t argument_count = 0;
  size_t result_count = 0;
  // Of twisters. Being outputs, they are drawn even if nothing reads them, and can be replayed.
  size_t sample_count = 0;
  std::vector<bool> is_constant;  // of each argument: whether work derived from it is kept

  // Lists of arguments, but `heads` lists results.
  std::vector<size_t> forward_writes;
  std::vector<size_t> heads;
  std::vector<size_t> gradients;
  std::vector<size_t> backward_writes;
  Effect effect = Effect::kNone;  // of its backward pass
  // Of each node, if the program is one of a family: whether it differs among them. Such a node is
  // never in the prologue, which they share.
  std::vector<bool> is_sized;

  size_t forward_output_count() const {
    return result_count + forward_writes.size() + sample_count;
  }
};

// Whether a call in the present modes treats the argument as a constant.
bool is_constant_argument(const Array& argument);

// Traces `function` for arguments like these, in the present modes. Throws NeedsValues if it
// cannot.
Program lower(const CompiledFunction::Function& function, Arrays arguments);

// When a node runs: whenever constants change, in the call, or in its backward pass.
enum class Stage : uint8_t { kPrologue, kForward, kBackward };
std::vector<Stage> stages_of(const Program& program);

// Which nodes the values depend on.
std::vector<bool> needed_nodes(const Graph& graph, std::span<const ValueId> values);

// Whether both do the same to the same values.
bool are_equal_nodes(const Graph::Node& a, const Graph::Node& b);
// Merges equal nodes, and drops nodes that change nothing or that no output needs.
void simplify(Graph& graph);
// Drops what no output needs, and renumbers. Inputs and random keys all stay.
void prune(Graph& graph);

// Runs a graph without random keys, one primitive at a time.
ArrayList interpret(const Graph& graph, Arrays inputs);

}  // namespace glueball::plan
