// A block of queries computes its weights again, for all keys at once. So the forward pass saves
// nothing. Each part of a head sums the gradients of the keys and values on its own.
#include "cpu/attention/heads.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

// Two matrices of a block's rows should fit the second-level cache, but shallow sums are slow.
int64_t most_block_rows(int64_t keys) {
  constexpr int64_t kMostScores = 48 << 10;
  return std::clamp(kMostScores / keys / kTileRows * kTileRows, 8 * kTileRows, kMostBlockRows);
}

class AttentionGradientKernel final : public Kernel {
 public:
  AttentionGradientKernel(const spec::AttentionGradient& spec, const KernelRequest& request)
      : spec_(spec),
        heads_(request),
        division_(heads_, most_block_rows(heads_.keys), 2),
        stride_(score_stride(heads_.keys)),
        key_stride_(padded_width(heads_.key_width)),
        value_stride_(padded_width(heads_.value_width)),
        sum_floats_(heads_.keys * (key_stride_ + value_stride_)),
        weights_(scratch_.add(division_.block_rows * stride_)),
        gradients_(scratch_.add(division_.block_rows * stride_)),
        queries_(scratch_.add(division_.block_rows * key_stride_)),
        outputs_(scratch_.add(std::max(division_.block_rows, kWidestPanel) *
                              std::max(key_stride_, value_stride_))),
        keys_(scratch_.add(heads_.keys * key_stride_)),
        transposed_keys_(scratch_.add(round_up(heads_.keys, kWidestPanel) * heads_.key_width)),
        transposed_values_(scratch_.add(round_up(heads_.keys, kWidestPanel) * heads_.value_width)) {
  }

  void run(const KernelArguments& arguments) const override {
    const FlushDenormals flush;
    auto* scratch = static_cast<float*>(arguments.scratch);
    float* sums = scratch + division_.threads() * scratch_.size();
    const int64_t parts = division_.parts;
    division_.for_each_part([&](int64_t head, int64_t part, int thread) {
      float* own = sums + (parts == 1 ? thread : head * parts + part) * sum_floats_;
      differentiate(arguments, head, part, scratch + thread * scratch_.size(), own);
      if (parts == 1) write_sums(arguments, head, own);
    });
    if (parts == 1) return;
    parallel_tasks(heads_.count, [&](int64_t head, int /*thread*/) {
      float* first = sums + head * parts * sum_floats_;
      for (int64_t part = 1; part < parts; ++part) {
        products_.tiles.add(first + part * sum_floats_, sum_floats_, first);
      }
      write_sums(arguments, head, first);
    });
  }

  size_t scratch_bytes() const override {
    const int64_t sums = division_.parts == 1 ? division_.threads() : division_.items;
    return (division_.threads() * scratch_.size() + sums * sum_floats_) * sizeof(float);
  }

 private:
  void write_rows(const float* rows, const HeadMatrix& target) const {
    for (int64_t row = 0; row < target.rows; ++row, rows += padded_width(target.columns)) {
      products_.rows.write(rows, 1, target.columns, target.line(row));
    }
  }

  void write_sums(const KernelArguments& arguments, int64_t head, const float* sums) const {
    write_rows(sums, heads_.output(arguments, 1, head));
    write_rows(sums + heads_.keys * key_stride_, heads_.output(arguments, 2, head));
  }

  void differentiate(const KernelArguments& arguments, int64_t head, int64_t part, float* scratch,
                     float* sums) const {
    const RowKernels& kernels = products_.rows;
    const spec::Attention& forward = spec_.attention;
    const int64_t n = heads_.keys;
    const auto input = [&](size_t index) { return heads_.input(arguments, index, head); };
    float* staging = scratch + outputs_;
    const Panels keys = products_.as_panels(products_.copy_rows(input(1), scratch + keys_));
    const Panels transposed_keys =
        products_.copy_transposed(input(1), scratch + transposed_keys_, staging);
    const Panels transposed_values =
        products_.copy_transposed(input(2), scratch + transposed_values_, staging);
    size_t next = 3;
    const Adjuster adjust_scores(kernels, forward.of_scores, heads_, arguments, head, next);
    const Adjuster adjust_weights(kernels, forward.of_weights, heads_, arguments, head, next);
    const Adjuster before_softmax(kernels, spec_.before_softmax, heads_, arguments, head, next);
    const Adjuster after_softmax(kernels, spec_.after_softmax, heads_, arguments, head, next);
    float* weights = scratch + weights_;
    float* gradients = scratch + gradients_;

    const int64_t begin = division_.first_row(part);
    const int64_t end = division_.first_row(part + 1);
    for (int64_t first = begin; first < end; first += division_.block_rows) {
      const int64_t rows = std::min(division_.block_rows, end - first);
      const MatrixView queries =
          products_.copy_rows(input(0).part(first, rows), scratch + queries_);
      const MatrixView outputs = products_.copy_rows(input(next).part(first, rows), staging);
      products_.multiply(queries, transposed_keys, {rows, n, heads_.key_width}, weights, stride_);
      products_.multiply(outputs, transposed_values, {rows, n, heads_.value_width}, gradients,
                         stride_);
      for (int64_t row = 0; row < rows; ++row) {
        float* x = weights + row * stride_;
        float* gradient = gradients + row * stride_;
        RunningSoftmax softmax = kNoScoresYet;
        adjust_scores(x, first + row, 0, n);
        kernels.exponentiate(x, n, forward.scale, softmax);
        products_.scale(x, 1 / softmax.total, n);
        before_softmax(gradient, first + row, 0, n);
        kernels.differentiate(x, forward.scale, n, gradient);
        after_softmax(gradient, first + row, 0, n);
        adjust_weights(x, first + row, 0, n);
      }
      const MatrixView of_scores = {gradients, stride_};
      products_.multiply(MatrixView{weights, stride_}.transposed(), products_.as_panels(outputs),
                         {n, heads_.value_width, rows}, sums + n * key_stride_, value_stride_,
                         first > begin);
      products_.multiply(of_scores.transposed(), products_.as_panels(queries),
                         {n, heads_.key_width, rows}, sums, key_stride_, first > begin);
      products_.multiply(of_scores, keys, {rows, heads_.key_width, n}, staging, key_stride_);
      write_rows(staging, heads_.output(arguments, 0, head).part(first, rows));
    }
  }

  spec::AttentionGradient spec_;
  Heads heads_;
  BlockProducts products_;
  QueryDivision division_;
  int64_t stride_;
  int64_t key_stride_;
  int64_t value_stride_;
  int64_t sum_floats_;
  // Of one thread, and then where its parts start.
  ScratchPlanner scratch_;
  int64_t weights_;
  int64_t gradients_;
  int64_t queries_;
  int64_t outputs_;  // the gradients of a block's outputs, and whatever else passes through
  int64_t keys_;
  int64_t transposed_keys_;
  int64_t transposed_values_;
};

const Registration<spec::AttentionGradient> kAttentionGradient(
    [](const spec::AttentionGradient& spec,
       const KernelRequest& request) -> std::unique_ptr<Kernel> {
      return std::make_unique<AttentionGradientKernel>(spec, request);
    },
    supports_attention);

}  // namespace
}  // namespace glueball::cpu
