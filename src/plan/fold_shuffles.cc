// A channel shuffle is a copy of an image whose channel axis has been split and transposed. From
// there on, each value that only moves channels is known as a list of the channels of earlier ones.
#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "core/specs/channels.h"
#include "core/specs/products.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/assemble.h"
#include "primitives/copies.h"

namespace glueball {

template <>
struct Rules<spec::GatherChannels> {
  static void infer(const spec::GatherChannels& spec, Arrays inputs, Layouts& outputs) {
    Shape shape = inputs[0].shape();
    shape[1] = 0;
    for (const spec::GatherChannels::Run& run : spec.runs) shape[1] += run.count;
    outputs.push_back(Layout::channels_last(shape, inputs[0].dtype()));
  }
};

namespace plan {
namespace {

using Node = Graph::Node;

constexpr int kImageRank = 4;
constexpr int64_t kMostChannels = 1 << 14;  // which bounds the work for each node

// Channel `index` of one of the pass's images.
struct Channel {
  size_t image;
  int64_t index;
  auto operator<=>(const Channel&) const = default;
};

// Of a value whose axes are the batch, any number that hold channels, and two that hold pixels.
struct Channels {
  std::vector<Channel> list;  // in row-major order
  bool is_shuffled = false;
};

bool is_image(const Layout& layout) {
  return layout.rank() == kImageRank && layout.is_channels_last();
}

bool is_shuffle(const Graph& graph, const Node& node) {
  const Graph::Value& output = graph.values[node.outputs[0]];
  return node.primitive->as<CopyAs>() != nullptr && output.layout.rank() > kImageRank &&
         output.layout.dtype == DType::kFloat32 && output.device.is_host();
}

// The axes that do not hold channels.
Layout pixels_of(const Layout& layout) {
  const int last = layout.rank() - 1;
  return {{layout.shape[0], layout.shape[last - 1], layout.shape[last]},
          {layout.strides[0], layout.strides[last - 1], layout.strides[last]}};
}

std::vector<int64_t> channel_offsets(const Layout& layout, int64_t first = 0) {
  std::vector<int64_t> offsets{first};
  for (int axis = 1; axis < layout.rank() - 2; ++axis) {
    std::vector<int64_t> finer;
    for (const int64_t offset : offsets) {
      for (int64_t i = 0; i < layout.shape[axis]; ++i) {
        finer.push_back(offset + i * layout.strides[axis]);
      }
    }
    offsets = std::move(finer);
  }
  return offsets;
}

bool has_channels(const Layout& layout) {
  return layout.rank() >= kImageRank && layout.dtype == DType::kFloat32 && layout.size() > 0 &&
         layout.size() / pixels_of(layout).size() <= kMostChannels;
}

// The position in `whole`'s list of each channel of `part`. Null unless it is made of such.
std::optional<std::vector<size_t>> positions_in(const Layout& whole, const View& part) {
  if (!has_channels(part.layout) || pixels_of(part.layout) != pixels_of(whole)) return std::nullopt;
  std::unordered_map<int64_t, size_t> by_offset;
  size_t count = 0;
  for (const int64_t offset : channel_offsets(whole)) by_offset.emplace(offset, count++);
  std::vector<size_t> positions;
  for (const int64_t offset : channel_offsets(part.layout, part.offset)) {
    const auto found = by_offset.find(offset);
    if (found == by_offset.end()) return std::nullopt;
    positions.push_back(found->second);
  }
  return positions;
}

Array gather(std::span<const Channel> list, Arrays images) {
  spec::GatherChannels spec;
  SmallVector<size_t, 8> used;
  ArrayList inputs;
  for (const auto& [image, index] : list) {
    const size_t input = std::find(used.begin(), used.end(), image) - used.begin();
    if (input == used.size()) {
      used.push_back(image);
      inputs.push_back(images[image]);
    }
    if (!spec.runs.empty() && spec.runs.back().input == input &&
        spec.runs.back().first + spec.runs.back().count == index) {
      ++spec.runs.back().count;
    } else {
      spec.runs.push_back({input, index, 1});
    }
  }
  if (spec.runs.size() > 1) return apply_one(std::move(spec), inputs);
  const auto [input, first, count] = spec.runs[0];
  return channels_last(slice_axis(inputs[0], 1, first, first + count));
}

class ShuffleFolder {
 public:
  explicit ShuffleFolder(Program& program) : rewriter_(program) {}

  void run() {
    rewriter_.rewrite([this](const Node& node) {
      if (rewriter_.stage(node) == Stage::kPrologue) return false;
      if (const auto* spec = node.primitive->as<spec::Convolution>()) return fold(node, *spec);
      const ValueId output = node.outputs[0];
      std::optional<Channels> moved = has_channels(layout(output)) ? follow(node) : std::nullopt;
      if (!moved) return false;
      const Channels& channels = known_[output] = std::move(*moved);
      if (!channels.is_shuffled || node.primitive->is_view() || !is_image(layout(output))) {
        return false;
      }
      // For readers that need this very order. Without any, it goes.
      rewriter_.replace(output, gather(channels.list, images_));
      return true;
    });
  }

 private:
  const Layout& layout(ValueId value) const { return rewriter_.layout(value); }

  std::vector<Channel> add_image(const Array& image) {
    std::vector<Channel> list;
    list.reserve(image.extent(1));
    for (int64_t i = 0; i < image.extent(1); ++i) list.push_back({images_.size(), i});
    images_.push_back(image);
    return list;
  }

  const Channels* channels_of(ValueId value) {
    if (const auto found = known_.find(value); found != known_.end()) return &found->second;
    if (!has_channels(layout(value)) || !is_image(layout(value))) return nullptr;
    return &(known_[value] = {add_image(rewriter_.array(value))});
  }

  std::optional<Channels> follow(const Node& node) {
    if (const auto* assemble = node.primitive->as<spec::Assemble>()) return join(node, *assemble);
    const bool is_view = node.primitive->is_view();
    if (!is_view && node.primitive->as<CopyAs>() == nullptr) return std::nullopt;
    const Layout& input = layout(node.inputs[0]);
    const Channels* source = channels_of(node.inputs[0]);
    if (source == nullptr) return std::nullopt;
    if (!is_view) {
      if (input.shape != layout(node.outputs[0]).shape) return std::nullopt;
      return Channels{source->list, source->is_shuffled || is_shuffle(rewriter_.graph(), node)};
    }
    const auto positions = positions_in(input, node.primitive->view(input));
    if (!positions) return std::nullopt;
    Channels viewed{{}, source->is_shuffled};
    for (const size_t position : *positions) viewed.list.push_back(source->list[position]);
    return viewed;
  }

  std::optional<Channels> join(const Node& node, const spec::Assemble& assemble) {
    if (assemble.has_base) return std::nullopt;
    Channels joined;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      const auto& [place, offset] = assemble.parts[i];
      const Channels* part = channels_of(node.inputs[i]);
      const auto positions = positions_in(assemble.output, {place, offset});
      if (part == nullptr || !positions || layout(node.inputs[i]).shape != place.shape) {
        return std::nullopt;
      }
      joined.list.resize(assemble.output.size() / pixels_of(assemble.output).size());
      for (size_t j = 0; j < positions->size(); ++j) joined.list[(*positions)[j]] = part->list[j];
      joined.is_shuffled |= part->is_shuffled;
    }
    return joined;
  }

  bool fold(const Node& node, const spec::Convolution& convolution) {
    const auto found = known_.find(node.inputs[0]);
    if (found == known_.end() || !found->second.is_shuffled || !is_image(layout(node.inputs[0]))) {
      return false;
    }
    const Shape& weight = layout(node.inputs[1]).shape;
    const int64_t groups = convolution.geometry.groups;
    const bool is_depthwise =
        groups > 1 && weight[0] == groups && weight[1] == 1 && !convolution.epilogue.has_residual;
    // What is rearranged must be constant, so that it is done once.
    const size_t rearranged = is_depthwise ? node.inputs.size() : 2;
    if ((groups > 1 && !is_depthwise) || layout(node.outputs[0]).size() == 0 ||
        !std::all_of(node.inputs.begin() + 1, node.inputs.begin() + rearranged,
                     [&](ValueId value) { return rewriter_.is_constant(value); })) {
      return false;
    }

    std::vector<Channel> list = found->second.list;
    std::vector<Channel> order;
    order.reserve(list.size());
    for (int64_t i = 0; i < std::ssize(list); ++i) order.push_back({0, i});
    std::stable_sort(order.begin(), order.end(),
                     [&](Channel a, Channel b) { return list[a.index] < list[b.index]; });
    std::sort(list.begin(), list.end());
    ArrayList inputs = rewriter_.arrays(node.inputs);
    inputs[0] = gather(list, images_);
    for (size_t i = 1; i < rearranged; ++i) {
      const Shape shape = inputs[i].shape();
      const Array image = reshape(inputs[i], {is_depthwise ? 1 : shape[0], std::ssize(list), -1});
      inputs[i] = row_major(reshape(gather(order, {channels_last(image)}), shape));
    }
    Array result = apply_primitive(*node.primitive, inputs)[0];
    if (is_depthwise) {  // its output has the new order too
      const std::vector<Channel> made = add_image(result);
      for (size_t i = 0; i < made.size(); ++i) list[order[i].index] = made[i];
      result = gather(list, images_);
      known_[node.outputs[0]] = {std::move(list), true};
    }
    rewriter_.replace(node.outputs[0], result);
    return true;
  }

  Rewriter rewriter_;
  ArrayList images_;
  std::unordered_map<ValueId, Channels> known_;
};

}  // namespace

void fold_shuffles(Program& program) {
  const Graph& graph = program.graph;
  if (std::any_of(graph.nodes.begin(), graph.nodes.end(),
                  [&](const Node& node) { return is_shuffle(graph, node); })) {
    ShuffleFolder(program).run();
  }
}

}  // namespace plan
}  // namespace glueball
