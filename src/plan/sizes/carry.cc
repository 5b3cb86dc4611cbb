#include "plan/sizes/carry.h"

#include <algorithm>
#include <deque>
#include <list>

#include "core/axes.h"
#include "plan/sizes/rules.h"
#include "plan/sizes/sample.h"

namespace glueball::plan {
namespace {

using Samples = std::vector<const Sample*>;

std::vector<Ints> sizes_of(const Samples& samples) {
  std::vector<Ints> sizes;
  for (const Sample* sample : samples) sizes.push_back(sample->sizes());
  return sizes;
}

bool are_above_one(const Ints& sizes) {
  return std::all_of(sizes.begin(), sizes.end(), [](int64_t size) { return size > 1; });
}

// One walk over a function's steps, in all of some samples at once. It throws `Inexpressible`.
class Walk {
 public:
  Walk(const Samples& samples, const std::vector<Sizes>& shapes)
      : samples_(samples), first_(*samples[0]), known_(sizes_of(samples)) {
    for (Sizes shape : shapes) {
      for (Size& extent : shape) {
        extent = known_.add(known_.find(known_.values_of(extent)).value_or(extent));
      }
      known_.add(product_of(shape));
      if (shapes_.size() < first_.input_count()) shapes_.push_back(std::move(shape));
    }
    for (size_t i = 0; i < first_.derivations().size(); ++i) {
      const auto has_it = [&](const Sample* sample) {
        return i < sample->derivations().size() &&
               sample->derivations()[i].formula == first_.derivations()[i].formula;
      };
      if (std::all_of(samples.begin(), samples.end(), has_it)) waiting_.push_back(i);
    }
    learn_derivations();
  }

  SizedGraph through_steps() {
    require_alike(samples_.size(), "the number or the kind of its steps",
                  [&](size_t i) { return samples_[i]->has_steps_of(first_); });
    SizedGraph graph{shapes_, std::vector<Sizes>(), {}, {}, first_.outputs()};
    for (size_t step = 0; step < first_.steps().size(); ++step) {
      graph.steps.push_back(take_step(step));
      learn_derivations();
    }
    for (const int64_t output : graph.outputs) graph.output_shapes->push_back(shapes_[output]);
    return graph;
  }

  // Only what the inputs and the body's own formulas say of the outputs.
  SizedGraph past_steps() const {
    std::vector<Sizes> outputs;
    for (size_t output = 0; output < first_.outputs().size(); ++output) {
      Sizes& shape = outputs.emplace_back();
      for (const Column& extent :
           extents_of([&](const Sample& in) { return in.outputs()[output]; })) {
        const std::optional<Size> found = known_.find(extent);
        if (!found) return {shapes_, {}, {}, {}, {}};
        shape.push_back(*found);
      }
    }
    return {shapes_, std::move(outputs), {}, {}, {}};
  }

 private:
  template <class ValueIn>
  std::vector<Column> extents_of(const ValueIn& value_in) const {
    const auto shape = [&](size_t i) -> const Shape& {
      return samples_[i]->layout(value_in(*samples_[i])).shape;
    };
    require_alike(samples_.size(), "the rank of its result",
                  [&](size_t i) { return shape(i).size() == shape(0).size(); });
    std::vector<Column> extents;
    extents.reserve(shape(0).size());
    for (size_t axis = 0; axis < shape(0).size(); ++axis) {
      extents.push_back(known_.column([&](size_t i) { return shape(i)[axis]; }));
    }
    return extents;
  }

  // Each waits until its arguments are known. They are logged in order, so one pass does.
  void learn_derivations() {
    waiting_.remove_if([&](size_t position) {
      const Derivation& derivation = first_.derivations()[position];
      Sizes arguments;
      for (size_t k = 0; k < derivation.arguments.size(); ++k) {
        const std::optional<Size> argument = known_.find(known_.column(
            [&](size_t i) { return samples_[i]->derivations()[position].arguments[k]; }));
        if (!argument) return false;
        arguments.push_back(*argument);
      }
      known_.add(derivation.formula.substitute(arguments));
      return true;
    });
  }

  SizedStep take_step(size_t position) {
    const Sample::Step& step = first_.steps()[position];
    Ruling ruling;
    if (step.primitive != nullptr) {
      StepSamples seen{{}, {}, extents_of([&](const Sample&) { return step.results[0]; }), known_};
      for (const Sample* in : samples_) seen.primitives.push_back(in->steps()[position].primitive);
      for (const int64_t operand : step.operands) seen.operands.push_back(shapes_[operand]);
      ruling = apply_size_rule(seen);
    }

    SizedStep sized{std::string(step.kind), {}, step.operands, {}};
    for (const int64_t result : step.results) {
      const std::vector<Column> columns = extents_of([&](const Sample&) { return result; });
      ruling.extents.resize(columns.size());
      Sizes& shape = shapes_.emplace_back();
      for (size_t axis = 0; axis < columns.size(); ++axis) {
        const std::optional<Size>& ruled = ruling.extents[axis];
        shape.push_back(known_.confirm(ruled ? ruled : known_.find(columns[axis]), columns[axis]));
      }
      known_.add(product_of(shape));
      for (const Size& extent : shape) known_.add(extent);
      sized.results.push_back({shape, first_.layout(result).dtype});
      ruling.extents.clear();
    }

    if (ruling.settings) {
      sized.settings = std::move(*ruling.settings);
    } else {
      std::vector<Setting> versions;
      for (const Sample* sample : samples_) versions.push_back(sample->settings(position));
      sized.settings = merge_settings(versions, known_);
    }
    return sized;
  }

  const Samples& samples_;
  const Sample& first_;
  KnownSizes known_;
  std::vector<Sizes> shapes_;  // of each value so far
  std::list<size_t> waiting_;  // derivations
};

// Within the function, each distinct extent of its inputs has a name of its own. So it is seen for
// all sizes that it takes, whatever the graph around it happens to allow.
class Carrier {
 public:
  explicit Carrier(const SizedCall& call) : call_(call), shapes_(call.shapes) {
    for (const Sizes& shape : shapes_) {
      for (const Size& extent : shape) {
        if (!extent.is_constant() && position_of(extent) == extents_.size()) {
          extents_.push_back(extent);
        }
      }
    }
    for (const Ints& point : call.points) {
      Ints& sizes = points_.emplace_back();
      for (const Size& extent : extents_) sizes.push_back(extent.evaluate(point));
    }
    // The first is the one that the others are compared with.
    std::stable_partition(points_.begin(), points_.end(), are_above_one);
    for (Sizes& shape : shapes_) {
      for (Size& extent : shape) {
        if (!extent.is_constant()) extent = own_name(position_of(extent));
      }
    }
  }

  SizedGraph run() {
    SizedGraph graph = in_own_names();
    const auto rename = [&](Sizes& shape) {
      for (Size& extent : shape) extent = extent.substitute(extents_);
    };
    std::for_each(graph.input_shapes.begin(), graph.input_shapes.end(), rename);
    if (auto& shapes = graph.output_shapes) std::for_each(shapes->begin(), shapes->end(), rename);
    for (SizedStep& step : graph.steps) {
      substitute_names(step.settings, extents_);
      for (SizedValue& result : step.results) rename(result.shape);
    }
    return graph;
  }

 private:
  size_t position_of(const Size& extent) const {
    return std::find(extents_.begin(), extents_.end(), extent) - extents_.begin();
  }

  int64_t lowest(size_t name) const {
    const bool may_be_empty = std::any_of(points_.begin(), points_.end(),
                                          [&](const Ints& sizes) { return sizes[name] == 0; });
    return static_cast<int64_t>(std::max(extents_[name].limits().lowest, may_be_empty ? 0.0 : 1.0));
  }

  Size own_name(size_t name) const { return Size::named(static_cast<int64_t>(name), lowest(name)); }

  SizedGraph in_own_names() {
    Samples samples;
    for (const Ints& sizes : points_) add_sample(sizes, samples);
    // Strided layers bring a small image down to 1, where the function may skip steps.
    if (const Sample* first = samples[0]; are_above_one(first->sizes())) {
      std::erase_if(samples, [&](const Sample* sample) {
        return std::ranges::count(sample->sizes(), 1) > 0 && !sample->has_steps_of(*first);
      });
    }
    for (const int64_t more : {1, 2, 3}) move_each([&](int64_t n) { return n + more; }, samples);
    for (const int64_t size : {2, 3}) move_each([&](int64_t) { return size; }, samples);
    move_each([](int64_t n) { return 2 * n; }, samples);
    // What unrolls or tabulates an extent must be stopped before it meets a large one.
    SizedGraph graph = walk(samples);
    if (graph.obstacle || extents_.empty()) return graph;

    const int64_t large = beyond_limits();
    move_each([&](int64_t n) { return n * divide_up(large, std::max<int64_t>(n, 1)); }, samples);
    Samples with_ones = samples;
    move_each([](int64_t) { return 1; }, with_ones);
    with_ones.erase(
        std::remove_if(with_ones.begin() + std::ssize(samples), with_ones.end(),
                       [&](const Sample* one) { return !one->has_steps_of(*samples[0]); }),
        with_ones.end());
    graph = walk(with_ones);
    return graph.obstacle ? walk(samples) : graph;
  }

  SizedGraph walk(const Samples& samples) const {
    SizedGraph::Obstacle obstacle;
    try {
      return Walk(samples, shapes_).through_steps();
    } catch (const Inexpressible& failure) {
      obstacle = describe(failure, samples);
    }
    SizedGraph graph;
    try {
      graph = Walk(samples, shapes_).past_steps();
    } catch (const Inexpressible& failure) {
      obstacle = describe(failure, samples);
    }
    graph.obstacle = std::move(obstacle);
    return graph;
  }

  // The sample that differs from the first in the fewest extents shows the cause best.
  SizedGraph::Obstacle describe(const Inexpressible& failure, const Samples& samples) const {
    Ints fewest = axis_range(0, static_cast<int>(extents_.size()));
    for (const size_t sample : failure.unlike_samples) {
      Ints moved;
      for (size_t name = 0; name < extents_.size(); ++name) {
        if (samples[sample]->sizes()[name] != samples[0]->sizes()[name]) moved.push_back(name);
      }
      if (moved.size() < fewest.size()) fewest = moved;
    }
    return {failure.what, fewest.empty() ? Size() : extents_[fewest[0]]};
  }

  int64_t beyond_limits() const {
    constexpr int64_t kLeast = int64_t{1} << 13;
    constexpr int64_t kMost = int64_t{1} << 40;  // no axis is longer, so a larger one never applies
    int64_t largest = kLeast;
    const auto consider = [&](int64_t limit) {
      if (limit > -kMost && limit < kMost) largest = std::max(largest, std::abs(limit));
    };
    std::for_each(call_.limits.begin(), call_.limits.end(), consider);
    for (const Sizes& shape : shapes_) {
      for (const Size& extent : shape) consider(extent.offset());
    }
    return 2 * largest;
  }

  // Moves each extent alone, and then with those that are equal to it at all points.
  template <class Move>
  void move_each(const Move& move, Samples& samples) {
    for (size_t name = 0; name < extents_.size(); ++name) {
      const double size =
          std::min(static_cast<double>(move(points_[0][name])), extents_[name].limits().highest);
      Ints sizes = points_[0];
      sizes[name] = std::max(static_cast<int64_t>(size), lowest(name));
      try_sample(sizes, samples);
      for (size_t other = 0; other < extents_.size(); ++other) {
        const auto is_equal = [&](const Ints& point) { return point[other] == point[name]; };
        if (std::all_of(points_.begin(), points_.end(), is_equal)) sizes[other] = sizes[name];
      }
      try_sample(sizes, samples);
    }
  }

  void try_sample(const Ints& sizes, Samples& samples) {
    try {
      add_sample(sizes, samples);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the function takes no such sizes
    }
  }

  void add_sample(const Ints& sizes, Samples& samples) {
    if (std::find(tried_.begin(), tried_.end(), sizes) != tried_.end()) return;
    tried_.push_back(sizes);
    std::vector<Shape> shapes;
    for (const Sizes& shape : shapes_) {
      Shape& extents = shapes.emplace_back();
      for (const Size& extent : shape) extents.push_back(extent.evaluate(sizes));
    }
    samples.push_back(&traced_.emplace_back(sizes, [&] { return call_.trace(shapes); }));
  }

  const SizedCall& call_;
  Sizes extents_;              // what its own names stand for
  std::vector<Sizes> shapes_;  // in its own names, as are the rest
  std::vector<Ints> points_;
  std::vector<Ints> tried_;
  std::deque<Sample> traced_;
};

}  // namespace

SizedGraph carry_sizes(const SizedCall& call) { return Carrier(call).run(); }

}  // namespace glueball::plan
