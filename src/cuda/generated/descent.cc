// The optimizer step. Its rates change from call to call, so it is prepared each time, and needs no
// recipe.
#include "core/specs/descent.h"

#include <cstring>

#include "core/check.h"
#include "cuda/generated/recipe.h"

namespace glueball::cuda {
namespace {

// The compiler drops what a pass has no use for, its loads too.
std::string statements_of(const DescentRule& rule, bool is_measuring) {
  std::string body;
  for (int i = 0; i < rule.value_count; ++i) {
    const DescentRule::Value& value = rule.values[i];
    const int state = is_measuring ? -1 : rule.measured_state(i);
    std::string expression;
    if (value.stage == DescentRule::Stage::kOnHost) {
      if (value.coefficient < 0) continue;
      expression = text("coefficients[{}]", value.coefficient);
    } else if (value.source == DescentRule::Source::kNumber) {
      expression = text("numbers[{}]", int{value.operands[0]});
    } else if (value.source == DescentRule::Source::kArray || state >= 0) {
      expression = text("x[{}]", state >= 0 ? state : value.operands[0]);
    } else {
      for (int k = 0; k < operand_count(value.op); ++k) {
        expression += text("{}v{}", k == 0 ? "" : ", ", int{value.operands[k]});
      }
      expression = text("scalar::{}({})", value.op, expression);
    }
    body += text("[[maybe_unused]] const float v{} = {};\n", i, expression);
  }
  for (int array = 0; array <= rule.state_count; ++array) {
    if (rule.writes(array, is_measuring))
      body += text("x[{}] = v{};\n", array, rule.results[array]);
  }
  for (int k = 0; is_measuring && k < rule.number_count; ++k) {
    body += text("numbers[{0}] = std::fma(v{1}, v{1}, numbers[{0}]);\n", k, rule.summed[k]);
  }
  return body;
}

// The `Pass` that `descent.cuh` takes.
std::string definition_of(const DescentRule& rule, bool is_measuring) {
  int written = 0;
  for (int array = 0; array <= rule.state_count; ++array) {
    if (rule.writes(array, is_measuring)) written |= 1 << array;
  }
  return text(R"(template <class T>
struct Pass {{
using Gradient = T;
static constexpr int kStates = {}, kGiven = {}, kCoefficients = {}, kWritten = {};
static constexpr bool kHasNoise = {}, kHasSums = {}, kIsMeasuring = {};
static void apply(const float* coefficients, float* numbers, float* x) {{
{}}}
}};)",
              rule.state_count, rule.given_count(), rule.coefficient_count, written,
              spelling_of(rule.has_noise), spelling_of(rule.measures()), spelling_of(is_measuring),
              statements_of(rule, is_measuring));
}

const std::string& pass_of(const DescentRule& rule, bool is_measuring) {
  static const auto kPasses = [] {
    std::vector<std::array<std::string, 2>> passes;
    for (const DescentRule& each : descent_rules()) {
      passes.push_back({definition_of(each, false), definition_of(each, each.measures())});
    }
    return passes;
  }();
  return kPasses[&rule - descent_rules().data()][is_measuring ? 1 : 0];
}

// It borrows the spec, since a step is prepared for one run.
class DescentKernel final : public Kernel {
 public:
  DescentKernel(const spec::Descend& step, const KernelRequest& request, Gpu& gpu)
      : step_(step), rule_(*step.rule), gpu_(gpu), gradient_dtype_(request.input(0).dtype) {
    for (size_t i = 0; i < request.outputs.size(); i += step.output_count()) {
      counts_.push_back(request.output(i).size());
      scratch_bytes_ += sums_bytes(counts_.back());
    }
  }

  size_t scratch_bytes() const override { return scratch_bytes_; }

  void run(const KernelArguments& arguments) const override {
    if (rule_.measures()) {
      launch("descend", true, device::kDescendedElements, arguments);
      launch("total_sums", true, 0, arguments);
    }
    launch("descend", false, device::kDescendedElements, arguments);
  }

 private:
  size_t sums_bytes(int64_t count) const {
    if (!rule_.measures()) return 0;
    return (1 + divide_up(count, device::kDescendedElements)) * DescentRule::kMostNumbers *
           sizeof(float);
  }

  // Without `block_elements`, a weight gets one block.
  void launch(const char* name, bool is_measuring, int64_t block_elements,
              const KernelArguments& arguments) const {
    device::DescentParameters p;
    ItemLauncher launcher(gpu_,
                          {"descent.cuh", instance(name, instance("Pass", gradient_dtype_)),
                           pass_of(rule_, is_measuring)},
                          p, p.weights);
    const int outputs = step_.output_count();
    const int inputs = rule_.input_count();
    const int addresses = outputs + inputs + (rule_.measures() ? 1 : 0);
    const int width = 1 + addresses + (rule_.coefficient_count + 1) / 2;
    auto* sums = static_cast<std::byte*>(arguments.scratch);
    for (size_t i = 0; i < counts_.size(); ++i) {
      if (counts_[i] == 0) continue;
      if ((p.weights.count + 1) * width > device::kDescentWords) launcher.flush();
      const int first = p.weights.count * width;
      uint64_t* words = p.words + first;
      const auto add = [&](const void* address) { *words++ = reinterpret_cast<uint64_t>(address); };
      *words++ = counts_[i];
      std::for_each_n(arguments.outputs + i * outputs, outputs, add);
      std::for_each_n(arguments.inputs + i * inputs, inputs, add);
      if (rule_.measures()) add(std::exchange(sums, sums + sums_bytes(counts_[i])));
      std::memcpy(words, &step_.coefficients[i * rule_.coefficient_count],
                  rule_.coefficient_count * sizeof(float));
      launcher.add(first, block_elements == 0 ? 1 : divide_up(counts_[i], block_elements));
    }
    launcher.flush();
  }

  const spec::Descend& step_;
  const DescentRule& rule_;
  Gpu& gpu_;
  DType gradient_dtype_;
  std::vector<int64_t> counts_;
  size_t scratch_bytes_ = 0;
};
static_assert(sizeof(device::DescentParameters) <= 4096);

std::unique_ptr<Kernel> prepare_descent(const spec::Descend& step, const KernelRequest& request,
                                        Gpu& gpu) {
  return std::make_unique<DescentKernel>(step, request, gpu);
}

bool supports_descent(const spec::Descend& /*step*/, const KernelRequest& request) {
  return request.output().dtype == DType::kFloat32;
}

const Registration<spec::Descend> kDescend(prepare_descent, supports_descent);

}  // namespace
}  // namespace glueball::cuda
