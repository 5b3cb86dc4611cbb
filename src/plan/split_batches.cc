// Narrow products are so quick that they wait for images that have left the cache. So where a run
// of steps treats each image on its own, a few images at a time go through the whole run. The large
// values inside it then never exist for the whole batch, which saves their memory too.
#include <map>

#include "core/axes.h"
#include "core/specs/quantization.h"
#include "core/thread_pool.h"
#include "plan/passes.h"
#include "plan/rewriter.h"
#include "primitives/assemble.h"
#include "primitives/copies.h"

namespace glueball::plan {
namespace {

using Node = Graph::Node;

template <class... Specs>
bool is_any_of(const Node& node) {
  return (... || (node.primitive->as<Specs>() != nullptr));
}

bool is_convolution(const Node& node) {
  return is_any_of<spec::IntegerConvolution, spec::Convolution>(node);
}

bool is_bfloat16_convolution(const Graph& graph, const Node& node) {
  return is_any_of<spec::Convolution>(node) &&
         graph.values[node.outputs[0]].layout.dtype == DType::kBFloat16;
}

Layout with_batch(Layout layout, int64_t batch) {
  layout.shape[0] = batch;
  return layout;
}

// Consecutive steps, and how many images they take at a time.
struct Run {
  std::vector<const Node*> nodes;
  int64_t images = 0;
};

class Splitter {
 public:
  explicit Splitter(Rewriter& rewriter) : rewriter_(rewriter) {}

  // From the last step back, so that a run ends where its values have become small.
  std::vector<Run> find_runs() const {
    std::vector<Run> runs(1);
    const std::vector<Node>& nodes = rewriter_.graph().nodes;
    for (auto node = nodes.rbegin(); node != nodes.rend(); ++node) {
      if (rewriter_.stage(*node) == Stage::kPrologue) continue;
      const int64_t images = is_by_image(*node) ? fitting_images(*node) : 0;
      if (images == 0 || runs.back().nodes.empty() || images < runs.back().images ||
          batch_of(*node) != batch_of(*runs.back().nodes[0])) {
        runs.push_back({.images = images});
      }
      if (images != 0) runs.back().nodes.push_back(&*node);
    }
    std::erase_if(runs, [&](const Run& run) {
      const auto is_product = [](const Node* node) { return is_convolution(*node); };
      return run.nodes.size() < 2 || run.images >= batch_of(*run.nodes[0]) ||
             std::none_of(run.nodes.begin(), run.nodes.end(), is_product);
    });
    for (Run& run : runs) std::reverse(run.nodes.begin(), run.nodes.end());
    return runs;
  }

  // Replaces all the values of the run that are read outside it.
  void split(const Run& run) const {
    const int64_t batch = batch_of(*run.nodes[0]);
    const int64_t shares = divide_up(batch, run.images);
    std::map<ValueId, ArrayList> results;  // of each share
    for (int64_t share = 0; share < shares; ++share) {
      const int64_t first = batch * share / shares;
      const int64_t count = batch * (share + 1) / shares - first;
      for (const Node* node : run.nodes) {
        ArrayList inputs;
        for (size_t i = 0; i < node->inputs.size(); ++i) {
          const ValueId value = node->inputs[i];
          if (const auto made = results.find(value); made != results.end()) {
            inputs.push_back(made->second.back());
          } else if (holds_images(*node, i)) {
            inputs.push_back(reinterpret(rewriter_.array(value), with_batch(layout(value), count),
                                         first * layout(value).strides[0]));
          } else {
            inputs.push_back(rewriter_.array(value));
          }
        }
        results[node->outputs[0]].push_back(apply(*node, inputs, count));
      }
    }
    for (const auto& [value, parts] : results) {
      const auto readers = rewriter_.readers(value);
      if (rewriter_.is_output(value) || readers.empty() || readers.back() > run.nodes.back()) {
        rewriter_.replace(value, joined(parts, layout(value)));
      }
    }
  }

 private:
  const Layout& layout(ValueId value) const { return rewriter_.layout(value); }
  int64_t batch_of(const Node& node) const { return layout(node.outputs[0]).shape[0]; }

  bool holds_images(const Node& node, size_t input) const {
    const Layout& given = layout(node.inputs[input]);
    return given.rank() == layout(node.outputs[0]).rank() && given.shape[0] == batch_of(node) &&
           !(input == 1 && is_convolution(node));
  }

  // Whether the step makes each image from the same image of its inputs, and from parameters.
  bool is_by_image(const Node& node) const {
    // A weight that is being trained would be packed again for each share.
    const bool has_images =
        is_any_of<spec::IntegerConvolution, spec::IntegerPool, spec::Pool, spec::Quantize,
                  spec::Dequantize, spec::Requantize, spec::Assemble, CopyAs>(node) ||
        (is_bfloat16_convolution(rewriter_.graph(), node) && rewriter_.is_constant(node.inputs[1]));
    if (!has_images || rewriter_.stage(node) != Stage::kForward || node.outputs.size() != 1) {
      return false;
    }
    const auto is_batch = [](const Layout& x) {
      return x.rank() > 2 && x.size() > 0 && x.is_dense() && x.strides[0] * x.shape[0] == x.size();
    };
    const Graph::Value& output = rewriter_.graph().values[node.outputs[0]];
    if (!output.device.is_host() || !is_batch(output.layout)) return false;
    const auto* assemble = node.primitive->as<spec::Assemble>();
    if (assemble != nullptr && (assemble->has_base || node.inputs.empty())) return false;
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (holds_images(node, i)) {
        if (!is_batch(layout(node.inputs[i]))) return false;
        if (assemble != nullptr && assemble->parts[i].layout.strides != output.layout.strides) {
          return false;
        }
      } else {
        const Node* producer = rewriter_.producer(node.inputs[i]);
        if (i == 0 || assemble != nullptr ||
            (producer != nullptr && rewriter_.stage(*producer) != Stage::kPrologue)) {
          return false;
        }
      }
    }
    return true;
  }

  // For the last-level cache. Few sizes make few runs, and few shares a plan of few steps.
  int64_t fitting_images(const Node& node) const {
    constexpr size_t kBytesPerThread = 4 << 20;
    constexpr int64_t kMostShares = 32;
    size_t bytes = layout(node.outputs[0]).bytes();
    for (size_t i = 0; i < node.inputs.size(); ++i) {
      if (holds_images(node, i)) bytes += layout(node.inputs[i]).bytes();
    }
    const int64_t batch = batch_of(node);
    const auto fitting = static_cast<int64_t>(kBytesPerThread * thread_count() / (bytes / batch));
    int64_t images = 1;
    while (4 * images <= fitting) images *= 4;
    return fitting >= batch ? batch : std::max(images, divide_up(batch, kMostShares));
  }

  Array apply(const Node& node, Arrays inputs, int64_t count) const {
    const Layout result = with_batch(layout(node.outputs[0]), count);
    if (is_any_of<CopyAs>(node)) return copy_as(inputs[0], result);
    if (const auto* whole = node.primitive->as<spec::Assemble>()) {
      spec::Assemble spec = *whole;
      spec.output = result;
      for (spec::Assemble::Part& part : spec.parts) part.layout.shape[0] = count;
      return assemble(std::move(spec), inputs);
    }
    return apply_primitive(*node.primitive, inputs)[0];
  }

  static Array joined(Arrays parts, const Layout& whole) {
    spec::Assemble spec{whole};
    int64_t first = 0;
    for (const Array& part : parts) {
      spec.parts.push_back({with_batch(whole, part.extent(0)), first * whole.strides[0]});
      first += part.extent(0);
    }
    return assemble(std::move(spec), parts);
  }

  Rewriter& rewriter_;
};

}  // namespace

void split_batches(Program& program) {
  const std::vector<Node>& nodes = program.graph.nodes;
  const auto is_narrow = [&](const Node& node) {
    return is_any_of<spec::IntegerConvolution>(node) ||
           is_bfloat16_convolution(program.graph, node);
  };
  if (std::none_of(nodes.begin(), nodes.end(), is_narrow)) return;
  Rewriter rewriter(program);
  const Splitter splitter(rewriter);
  const std::vector<Run> runs = splitter.find_runs();
  if (runs.empty()) return;
  std::vector<const Run*> run_of(nodes.size());
  for (const Run& run : runs) {
    for (const Node* node : run.nodes) run_of[rewriter.position(*node)] = &run;
  }
  rewriter.rewrite([&](const Node& node) {
    const Run* run = run_of[rewriter.position(node)];
    if (run != nullptr && &node == run->nodes.back()) splitter.split(*run);
    return run != nullptr;
  });
}

}  // namespace glueball::plan
