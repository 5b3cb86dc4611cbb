// The optimizer step. Its rates change from call to call, so it is prepared each time, and needs no
// recipe.
#include "core/specs/descent.h"

#include <limits>

#include "cuda/generated/recipe.h"

namespace glueball::cuda {
namespace {

class DescentKernel final : public Kernel {
 public:
  DescentKernel(const spec::Descend& step, const KernelRequest& request, Gpu& gpu)
      : step_(step), gpu_(gpu) {
    for (const Layout* gradient : request.inputs) counts_.push_back(gradient->size());
  }

  void run(const KernelArguments& arguments) const override {
    using enum DescentRule;
    for (const DescentRule rule : {kPlain, kMomentum, kNesterov, kAdam}) run_rule(rule, arguments);
  }

 private:
  device::DescentParameters parameters() const {
    const DescentSettings& settings = step_.settings;
    const double bound =
        settings.clip < 0 ? std::numeric_limits<double>::infinity() : settings.clip;
    return {.rescale = static_cast<float>(settings.rescale),
            .bound = static_cast<float>(bound),
            .momentum = static_cast<float>(settings.momentum),
            .beta2 = static_cast<float>(settings.beta2),
            .share1 = static_cast<float>(1 - settings.momentum),
            .share2 = static_cast<float>(1 - settings.beta2),
            .epsilon = static_cast<float>(settings.epsilon)};
  }

  void run_rule(DescentRule rule, const KernelArguments& arguments) const {
    device::DescentParameters p = parameters();
    ItemLauncher launcher(
        gpu_,
        {"descent.cuh", instance("descend", state_count(rule), rule == DescentRule::kNesterov)}, p,
        p.weights);
    size_t next_output = 0;
    for (size_t i = 0; i < counts_.size(); ++i) {
      const spec::Descend::Weight& own = step_.weights[i];
      const size_t first = std::exchange(next_output, next_output + 1 + state_count(own.rule));
      if (own.rule != rule) continue;
      device::DescentItem item{arguments.input<float>(i),
                               arguments.output<float>(first),
                               {},
                               counts_[i],
                               own.rate,
                               own.decay};
      for (int k = 0; k < state_count(rule); ++k)
        item.states[k] = arguments.output<float>(first + 1 + k);
      launcher.add(item, divide_up(counts_[i], device::kDescendedElements));
    }
    launcher.flush();
  }

  spec::Descend step_;
  Gpu& gpu_;
  std::vector<int64_t> counts_;
};

std::unique_ptr<Kernel> prepare_descent(const spec::Descend& step, const KernelRequest& request,
                                        Gpu& gpu) {
  return std::make_unique<DescentKernel>(step, request, gpu);
}

bool supports_descent(const spec::Descend& /*step*/, const KernelRequest& request) {
  return request.input(0).dtype == DType::kFloat32;
}

const Registration<spec::Descend> kDescend(prepare_descent, supports_descent);

}  // namespace
}  // namespace glueball::cuda
