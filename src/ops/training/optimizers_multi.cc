// Optimizer updates, norms and checks over many arrays at once.
#include "core/axes.h"
#include "core/check.h"
#include "glueball/autograd.h"
#include "ops/table.h"
#include "primitives/copies.h"
#include "primitives/descent.h"
#include "primitives/elementwise.h"
#include "primitives/reduce.h"
#include "primitives/write.h"

namespace glueball {
namespace {

using In = const Array&;

void check_one_each(size_t size, int64_t count, std::string_view name) {
  require(static_cast<int64_t>(size) == count, "expected {} values in {}, got {}", count, name,
          size);
}

// A setting with a value for each weight.
struct PerWeight {
  std::string_view name;
  DescentSettings::Member setting;
  const Floats& values;
};

// How an operator's list is made up: for each weight, the weight, its gradient, its states and
// perhaps a float32 copy; and after all those, the numbers that the rule is given.
struct Grouping {
  const DescentRule* rule;
  bool has_master;

  size_t width() const { return 2 + rule->state_count + (has_master ? 1 : 0); }

  ArrayList update(Arrays data, int64_t count, const DescentSettings& common,
                   std::initializer_list<PerWeight> lists) const {
    for (const PerWeight& list : lists) check_one_each(list.values.size(), count, list.name);
    const size_t shared = rule->given_count();
    require(count >= 1 && count <= std::ssize(data) && data.size() == count * width() + shared,
            "expected {} arrays for each of {} weights and {} more, got {} in all", width(), count,
            shared, data.size());
    std::vector<Descent> descents;
    descents.reserve(count);
    for (int64_t i = 0; i < count; ++i) {
      const auto own = data.subspan(i * width(), width());
      const auto states = own.subspan(2, rule->state_count);
      descents.push_back({rule,
                          common,
                          own[0],
                          own[1],
                          {states.begin(), states.end()},
                          has_master ? own.back() : Array(),
                          {data.end() - shared, data.end()}});
      for (const PerWeight& list : lists) descents.back().settings.*list.setting = list.values[i];
    }
    return descended(descents);
  }
};

// Each result is like its weight.
void describe_results(Definition definition, Grouping grouping, const char* count) {
  const auto like_weights = [width = grouping.width()](auto property) {
    return [=](Inference& inference) {
      for (size_t i = 0; i < inference.outputs.size() && i * width < inference.inputs.size(); ++i) {
        const auto& known = inference.inputs[i * width].*property;
        if (known) inference.outputs[i].refine(*known);
      }
    };
  };
  definition
      .outputs([count](const Attributes& attributes) {
        return static_cast<int>(attributes.get<int64_t>(count));
      })
      .infer_shapes(like_weights(&PartialArray::shape))
      .infer_dtypes(like_weights(&PartialArray::dtype));
}

ArrayList multi_sgd(Grouping grouping, Arrays data, const Floats& rates, const Floats& decays,
                    const DescentSettings& settings, int64_t count) {
  return grouping.update(
      data, count, settings,
      {{"lrs", &DescentSettings::rate, rates}, {"wds", &DescentSettings::decay, decays}});
}

Floats read_floats(In array) {
  const std::vector<double> values = cast(array, DType::kFloat64).to_vector<double>();
  return {values.begin(), values.end()};
}

ArrayList preloaded_sgd(Grouping grouping, Arrays data, const DescentSettings& settings,
                        int64_t count) {
  require(data.size() >= 2, "expected the rates and decays as the last two arrays");
  return multi_sgd(grouping, data.first(data.size() - 2), read_floats(data[data.size() - 2]),
                   read_floats(data.back()), settings, count);
}

void define_sgd(Table& table, bool has_master) {
  const std::string name = has_master ? "multi_mp_sgd" : "multi_sgd";
  const std::string tail = "rescale_grad=1, clip_gradient=-1, num_weights=1";
  const Grouping plain{&descent_rule("sgd", 0), has_master};
  const Grouping moving{&descent_rule("sgd", 1), has_master};
  const auto doc = [&](std::string_view single, std::string_view more) {
    return text("`{}{}` on the inputs of several weights in turn{}.", has_master ? "mp_" : "",
                single, more);
  };
  const std::string_view loaded = ", followed by an array of rates and one of decays";
  describe_results(
      table.define(name + "_update", "*data, lrs, wds, " + tail, doc("sgd_update", ""),
                   [plain](Arrays data, const Floats& lrs, const Floats& wds, double rescale,
                           double clip, int64_t count) {
                     return multi_sgd(plain, data, lrs, wds, {0, 0, rescale, clip}, count);
                   }),
      plain, "num_weights");
  describe_results(
      table.define(
          name + "_mom_update", "*data, lrs, wds, momentum=0, " + tail, doc("sgd_mom_update", ""),
          [moving](Arrays data, const Floats& lrs, const Floats& wds, double momentum,
                   double rescale, double clip, int64_t count) {
            return multi_sgd(moving, data, lrs, wds, {0, 0, rescale, clip, momentum}, count);
          }),
      moving, "num_weights");
  describe_results(
      table.define("preloaded_" + name + "_update", "*data, " + tail, doc("sgd_update", loaded),
                   [plain](Arrays data, double rescale, double clip, int64_t count) {
                     return preloaded_sgd(plain, data, {0, 0, rescale, clip}, count);
                   }),
      plain, "num_weights");
  describe_results(
      table.define(
          "preloaded_" + name + "_mom_update", "*data, momentum=0, " + tail,
          doc("sgd_mom_update", loaded),
          [moving](Arrays data, double momentum, double rescale, double clip, int64_t count) {
            return preloaded_sgd(moving, data, {0, 0, rescale, clip, momentum}, count);
          }),
      moving, "num_weights");
}

void define_adam_variants(Table& table, bool has_master) {
  const std::string prefix = has_master ? "_multi_mp_" : "_multi_";
  const Grouping adamw{&descent_rule("adamw", 2), has_master};
  describe_results(
      table.define(
          prefix + "adamw_update",
          "*data, lrs, beta1=0.9, beta2=0.999, epsilon=1e-8, wds, etas, clip_gradient=-1, "
          "num_weights=1",
          "AdamW on the inputs of several weights in turn, followed by `rescale_grad`.",
          [adamw](Arrays data, const Floats& lrs, double beta1, double beta2, double epsilon,
                  const Floats& wds, const Floats& etas, double clip, int64_t count) {
            return adamw.update(data, count, {0, 0, 1, clip, beta1, beta2, epsilon},
                                {{"lrs", &DescentSettings::rate, lrs},
                                 {"wds", &DescentSettings::decay, wds},
                                 {"etas", &DescentSettings::eta, etas}});
          }),
      adamw, "num_weights");
  const Grouping lamb{&descent_rule("lamb", 2), has_master};
  describe_results(
      table.define(
          prefix + "lamb_update",
          "*data, learning_rates, beta1=0.9, beta2=0.999, epsilon=1e-6, wds, "
          "rescale_grad=1, lower_bound=-1, upper_bound=-1, clip_gradient=-1, "
          "bias_correction=True, step_count, num_tensors=1",
          "Both phases of LAMB on the inputs of several weights in turn.",
          [lamb](Arrays data, const Floats& lrs, double beta1, double beta2, double epsilon,
                 const Floats& wds, double rescale, double low, double high, double clip,
                 bool corrects, const Ints& steps, int64_t count) {
            DescentSettings settings{0, 0, rescale, clip, beta1, beta2, epsilon};
            settings.low = low;
            settings.high = high;
            Floats corrected;
            for (const int64_t step : steps)
              corrected.push_back(corrects ? static_cast<double>(step) : 0);
            return lamb.update(data, count, settings,
                               {{"learning_rates", &DescentSettings::rate, lrs},
                                {"wds", &DescentSettings::decay, wds},
                                {"step_count", &DescentSettings::step, corrected}});
          }),
      lamb, "num_tensors");
}

// One float32 number for each array.
Array measure_each(Arrays data, int64_t count, Array (*measure)(In)) {
  require(count >= 1 && count == std::ssize(data), "num_arrays is {}, but there are {} arrays",
          count, data.size());
  ArrayList numbers;
  for (In x : data) numbers.push_back(cast(measure(stop_gradient(x)), DType::kFloat32));
  return stack(numbers, 0);
}

Array all_finite(Arrays data, int64_t count, bool init_output) {
  require(init_output, "init_output=False is not supported: multiply the results instead");
  // Any infinity or NaN makes this sum NaN.
  const Array totals =
      measure_each(data, count, [](In x) { return sum(x * 0, axis_range(0, x.rank())); });
  return map(ElementOp::kIsFinite, {sum(totals, {0}, true)});
}

void define_multi_operators(Table& table) {
  table.casts(CastRule::kAsGiven);
  for (const bool has_master : {false, true}) {
    define_sgd(table, has_master);
    define_adam_variants(table, has_master);
  }
  table
      .define("multi_sum_sq", "*data, num_arrays", "The sum of squares of each array.",
              [](Arrays data, int64_t count) { return measure_each(data, count, sum_of_squares); })
      .infer_dtypes(fixed_dtype(DType::kFloat32));
  table
      .define("multi_lars", "lrs, weights_sum_sq, grads_sum_sq, wds, eta, eps, rescale_grad=1",
              "Scales each layer's rate by the ratio of its weight's norm to its gradient's.",
              [](In lrs, In weights, In grads, In wds, double eta, double eps, double rescale) {
                check_update(lrs, grads, {weights, wds});
                const Array norm = sqrt(weights);
                const Array ratio = eta * norm / (sqrt(grads) * rescale + wds * norm + eps);
                return select(test(ElementOp::kGreater, minimum(norm, grads), 0), lrs * ratio, lrs);
              })
      .infer_shapes(same_shapes);
  table
      .define("all_finite", "data, init_output=True", "1 if every element is finite, or else 0.",
              [](In data, bool init_output) { return all_finite({data}, 1, init_output); })
      .infer_dtypes(fixed_dtype(DType::kFloat32));
  table
      .define("multi_all_finite", "*data, num_arrays=1, init_output=True",
              "1 if every element of every array is finite, or else 0.", all_finite)
      .infer_dtypes(fixed_dtype(DType::kFloat32));
  table
      .define("reset_arrays", "*data, num_arrays", "Fills the arrays with zeros, in place.",
              [](Arrays data, int64_t count) {
                check_one_each(data.size(), count, "data");
                for (In x : data) assign(x, scalar_like(0, x));
                return ArrayList();
              })
      .outputs(0);
}

const Family kMultiOperators(define_multi_operators);

}  // namespace
}  // namespace glueball
