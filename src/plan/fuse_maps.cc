#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/elementwise.h"

namespace glueball::plan {
namespace {

// Beyond this, a group's tiles no longer fit the first-level cache.
constexpr size_t kMostInstructions = 16;

bool is_fusable(const Rewriter& rewriter, const Graph::Node& node) {
  const auto* map = node.primitive->as<spec::Map>();
  const DType dtype = rewriter.layout(node.outputs[0]).dtype;
  const auto is_alike = [&](ValueId id) { return rewriter.layout(id).dtype == dtype; };
  if (map == nullptr || !is_floating(dtype) || rewriter.stage(node) == Stage::kPrologue ||
      !std::all_of(node.inputs.begin(), node.inputs.end(), is_alike)) {
    return false;
  }
  return rewriter.has_kernel(as_fused(*map), node.inputs, node.outputs[0]);
}

// A group runs in the place of its last node, so a node may join only the group that is the first
// to read it.
class Groups {
 public:
  explicit Groups(const Rewriter& rewriter)
      : rewriter_(rewriter),
        place_(rewriter.graph().nodes.size()),
        members_(rewriter.graph().nodes.size()) {
    const std::vector<Graph::Node>& nodes = rewriter.graph().nodes;
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      int& place = place_[rewriter.position(*node)] = rewriter.position(*node);
      if (!is_fusable(rewriter, *node)) continue;
      place = group_to_join(*node).value_or(place);
      members_[place].insert(members_[place].begin(), &*node);
    }
  }

  int place(const Graph::Node& node) const { return place_[rewriter_.position(node)]; }
  std::span<const Graph::Node* const> members(int place) const { return members_[place]; }

 private:
  std::optional<int> group_to_join(const Graph::Node& node) const {
    std::optional<int> first;
    for (const Graph::Node* reader : rewriter_.readers(node.outputs[0])) {
      first = std::min(first.value_or(place(*reader)), place(*reader));
    }
    if (!first || members_[*first].empty() || members_[*first].size() == kMostInstructions) {
      return std::nullopt;
    }
    const Graph::Node& last = *members_[*first].back();
    const bool matches = rewriter_.stage(last) == rewriter_.stage(node) &&
                         rewriter_.layout(last.outputs[0]) == rewriter_.layout(node.outputs[0]);
    return matches ? first : std::nullopt;
  }

  const Rewriter& rewriter_;
  std::vector<int> place_;
  std::vector<SmallVector<const Graph::Node*, 2>> members_;
};

void fuse(Rewriter& rewriter, const Groups& groups, int place) {
  const auto members = groups.members(place);
  ValueIds inputs;
  for (const Graph::Node* member : members) {
    for (const ValueId input : member->inputs) {
      const Graph::Node* producer = rewriter.producer(input);
      const bool is_inside = producer != nullptr && groups.place(*producer) == place;
      if (!is_inside && std::count(inputs.begin(), inputs.end(), input) == 0)
        inputs.push_back(input);
    }
  }

  spec::FusedMap fused;
  ValueIds numbered = inputs;
  ValueIds results;
  for (const Graph::Node* member : members) {
    spec::FusedMap::Instruction instruction{member->primitive->as<spec::Map>()->op, {}};
    for (const ValueId input : member->inputs) {
      const auto number = std::find(numbered.begin(), numbered.end(), input) - numbered.begin();
      instruction.operands.push_back(static_cast<int32_t>(number));
    }
    fused.instructions.push_back(std::move(instruction));

    const ValueId result = member->outputs[0];
    const auto readers = rewriter.readers(result);
    if (rewriter.is_output(result) ||
        std::any_of(readers.begin(), readers.end(),
                    [&](const Graph::Node* reader) { return groups.place(*reader) != place; })) {
      fused.results.push_back(static_cast<int32_t>(numbered.size()));
      results.push_back(result);
    }
    numbered.push_back(result);
  }

  const ArrayList outputs =
      fused_map(std::move(fused), rewriter.arrays(inputs), rewriter.layout(results[0]));
  for (size_t i = 0; i < results.size(); ++i) rewriter.replace(results[i], outputs[i]);
}

}  // namespace

void fuse_maps(Program& program) {
  Rewriter rewriter(program);
  const Groups groups(rewriter);
  rewriter.rewrite([&](const Graph::Node& node) {
    const int place = groups.place(node);
    if (groups.members(place).size() < 2) return false;
    if (place == rewriter.position(node)) fuse(rewriter, groups, place);
    return true;
  });
}

}  // namespace glueball::plan
