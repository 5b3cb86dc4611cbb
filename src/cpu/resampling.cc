#include "core/specs/resampling.h"

#include <algorithm>
#include <numeric>
#include <optional>

#include "core/axes.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/resampling.cc"
#include <hwy/foreach_target.h>

#include "cpu/weighted_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kGrain = 1 << 14;  // elements that are worth a task

// The taps of each element that is made, in order of the element that they read.
struct TapTable {
  TapTable(const spec::Resample& spec, bool is_gradient)
      : read(is_gradient ? spec.output_extent : spec.input_extent),
        made(is_gradient ? spec.input_extent : spec.output_extent),
        starts(made + 2) {
    const std::vector<spec::Resample::Tap> all = spec.taps();
    for (const auto& tap : all) ++starts[(is_gradient ? tap.input : tap.output) + 2];
    std::partial_sum(starts.begin(), starts.end(), starts.begin());
    taps.resize(all.size());
    for (const auto& [output, input, weight] : all) {
      taps[starts[(is_gradient ? input : output) + 1]++] = {is_gradient ? output : input,
                                                            static_cast<float>(weight)};
    }
  }

  struct Tap {
    int64_t position;
    float weight;
  };
  int64_t read;
  int64_t made;
  std::vector<int64_t> starts;
  std::vector<Tap> taps;
};

// For arrays that are [block][axis][width].
void resample_rows(const TapTable& table, int64_t width, const float* source, float* target,
                   int64_t begin, int64_t end) {
  const float* block = source + begin / table.made * table.read * width;
  for (int64_t row = begin % table.made; begin < end; ++begin) {
    const TapTable::Tap* taps = table.taps.data() + table.starts[row];
    sum_weighted_rows(
        table.starts[row + 1] - table.starts[row],
        [=](int64_t i) {
          return WeightedRow<float>{block + taps[i].position * width, taps[i].weight};
        },
        width, target + begin * width);
    if (++row == table.made) row = 0, block += table.read * width;
  }
}

// For a width of less than a vector. Each vector of a line's results is a sum of terms, and a term
// shuffles one vector of neighbouring elements, which costs far less than gathering.
class LineProgram {
 public:
  LineProgram(const TapTable& table, int64_t width, bool keeps_zeros)
      : read_(table.read * width), made_(table.made * width), zero_(keeps_zeros ? -0.0f : 0.0f) {
    for (int64_t first = 0; first < made_; first += kLanes) {
      add_terms(table, width, first);
      ends_.push_back(terms_.size());
    }
  }

  void run(const float* source, float* target, int64_t lines) const {
    int64_t i = 0;
    for (; i + 4 <= lines; i += 4) run_lines<4>(source + i * read_, target + i * made_);
    for (; i < lines; ++i) run_lines<1>(source + i * read_, target + i * made_);
  }

 private:
  struct Term {
    int64_t start;
    int32_t lanes[kLanes];
    float weights[kLanes];  // zero in the lanes that it has nothing for
  };

  void add_terms(const TapTable& table, int64_t width, int64_t first) {
    const int64_t lanes = std::min(kLanes, made_ - first);
    int64_t next[kLanes];
    int64_t ends[kLanes];
    int64_t columns[kLanes];
    for (int64_t i = 0; i < lanes; ++i) {
      next[i] = table.starts[(first + i) / width];
      ends[i] = table.starts[(first + i) / width + 1];
      columns[i] = (first + i) % width;
    }
    const auto wanted = [&](int64_t i) {
      return next[i] < ends[i] ? table.taps[next[i]].position * width + columns[i] : INT64_MAX;
    };
    for (;;) {
      int64_t lowest = INT64_MAX;
      for (int64_t i = 0; i < lanes; ++i) lowest = std::min(lowest, wanted(i));
      if (lowest == INT64_MAX) return;
      Term term{std::max<int64_t>(std::min(lowest, read_ - kLanes), 0), {}, {}};
      for (int64_t i = 0; i < lanes; ++i) {
        if (wanted(i) - term.start >= kLanes) continue;
        term.lanes[i] = static_cast<int32_t>(wanted(i) - term.start);
        term.weights[i] = table.taps[next[i]++].weight;
      }
      terms_.push_back(term);
    }
  }

  template <int kLines>
  HWY_INLINE void run_lines(const float* source, float* target) const {
    const int64_t read = read_;
    const int64_t made = made_;
    const Term* term = terms_.data();
    for_each_vector(made, [&](int64_t first, auto part) HWY_ATTR {
      FloatVec sums[kLines];
#pragma GCC unroll 4
      for (int i = 0; i < kLines; ++i) sums[i] = splat(zero_);
      for (const Term* end = terms_.data() + ends_[first / kLanes]; term != end; ++term) {
        const auto lanes = hn::SetTableIndices(Tag<float>(), term->lanes);
        const FloatVec weights = load(term->weights);
        const auto is_idle = weights == splat(0.0f);
#pragma GCC unroll 4
        for (int i = 0; i < kLines; ++i) {
          const float* near = source + i * read + term->start;
          const FloatVec values =
              hn::TableLookupLanes(read >= kLanes ? load(near) : load(near, read), lanes);
          sums[i] = hn::IfThenElse(is_idle, sums[i], hn::MulAdd(values, weights, sums[i]));
        }
      }
#pragma GCC unroll 4
      for (int i = 0; i < kLines; ++i) store(sums[i], target + i * made + first, part);
    });
  }

  int64_t read_;
  int64_t made_;
  float zero_;
  std::vector<Term> terms_;
  std::vector<size_t> ends_;  // of each vector's terms
};

// One resampling of an array that is [block][axis][width]. Its items are rows, or else whole lines.
class Stage {
 public:
  Stage(const spec::Resample& spec, bool is_gradient, int64_t input_size, int64_t width)
      : table_(spec, is_gradient), width_(width), blocks_(input_size / (table_.read * width)) {
    if (width < kLanes) lines_.emplace(table_, width, !is_gradient);
  }

  int64_t output_size() const { return blocks_ * table_.made * width_; }
  int64_t items() const { return lines_ ? blocks_ : blocks_ * table_.made; }
  int64_t grain() const {
    const int64_t block_work = std::max(table_.read, table_.made) * width_;
    return lines_ ? round_up(kGrain / block_work, 4) : kGrain * table_.made / block_work;
  }

  void run(const float* source, float* target, int64_t begin, int64_t end) const {
    if (!lines_) return resample_rows(table_, width_, source, target, begin, end);
    lines_->run(source + begin * table_.read * width_, target + begin * table_.made * width_,
                end - begin);
  }

 private:
  TapTable table_;
  std::optional<LineProgram> lines_;
  int64_t width_;
  int64_t blocks_;
};

std::unique_ptr<Kernel> prepare_resample(const spec::Resample& spec, bool is_gradient,
                                         const KernelRequest& request) {
  const Layout& input = request.input(0);
  const int64_t width = (input.shape[spec.axis] > 1 ? input : request.output()).strides[spec.axis];
  return make_kernel(
      [stage = Stage(spec, is_gradient, input.size(), width)](const KernelArguments& arguments) {
        parallel_for(stage.items(), stage.grain(), [&](int64_t begin, int64_t end) {
          stage.run(arguments.input<float>(0), arguments.output<float>(), begin, end);
        });
      });
}

// A plane at a time, through the thread's scratch.
std::unique_ptr<Kernel> prepare_resample_twice(const spec::ResampleTwice& spec,
                                               const KernelRequest& request) {
  const Layout& input = request.input(0);
  const int last = input.rank() - 1;
  const int64_t size = input.shape[last - 1] * input.shape[last];
  const int64_t planes = input.size() / size;
  const spec::Resample& one = spec.is_gradient ? spec.second : spec.first;
  const spec::Resample& two = spec.is_gradient ? spec.first : spec.second;
  const Stage first(one, spec.is_gradient, size, one.axis == last ? 1 : input.shape[last]);
  const Stage second(two, spec.is_gradient, first.output_size(),
                     two.axis == last ? 1 : request.output().shape[last]);
  const int64_t between = round_up(first.output_size(), 16);
  const int64_t tasks =
      std::clamp<int64_t>(std::max(input.size(), request.output().size()) / kGrain, 1,
                          std::min<int64_t>(planes, 8 * thread_count()));
  const auto run = [=](const KernelArguments& arguments) {
    parallel_tasks(tasks, [&](int64_t task, int thread) {
      float* scratch = static_cast<float*>(arguments.scratch) + thread * between;
      for (int64_t plane = planes * task / tasks; plane < planes * (task + 1) / tasks; ++plane) {
        first.run(arguments.input<float>(0) + plane * size, scratch, 0, first.items());
        second.run(scratch, arguments.output<float>() + plane * second.output_size(), 0,
                   second.items());
      }
    });
  };
  return make_kernel(run, thread_count() * between * sizeof(float));
}

// The sizes of a blend, and where its taps are among a kernel's inputs.
struct Blending {
  int64_t row(const KernelArguments& arguments, int64_t tap, int64_t point) const {
    return std::clamp<int64_t>(arguments.input<int64_t>(1 + tap)[point], 0, rows - 1);
  }
  float weight(const KernelArguments& arguments, int64_t tap, int64_t point) const {
    return arguments.input<float>(1 + taps + tap)[point];
  }

  int64_t taps;
  int64_t rows;
  int64_t width;
  int64_t points;
};

void blend_points(Blending blending, const KernelArguments& arguments, int64_t begin, int64_t end) {
  const float* table = arguments.input<float>(0);
  for (int64_t point = begin; point < end; ++point) {
    sum_weighted_rows(
        blending.taps,
        [&](int64_t tap) {
          return WeightedRow<float>{table + blending.row(arguments, tap, point) * blending.width,
                                    blending.weight(arguments, tap, point)};
        },
        blending.width, arguments.output<float>() + point * blending.width);
  }
}

void spread_to_rows(Blending blending, const KernelArguments& arguments, int64_t begin,
                    int64_t end) {
  const int64_t width = blending.width;
  float* table = arguments.output<float>();
  std::fill(table + begin * width, table + end * width, 0.0f);
  for (int64_t point = 0; point < blending.points; ++point) {
    const float* given = arguments.input<float>(0) + point * width;
    for (int64_t tap = 0; tap < blending.taps; ++tap) {
      const int64_t row = blending.row(arguments, tap, point);
      if (row < begin || row >= end) continue;
      add_weighted_row<float>({given, blending.weight(arguments, tap, point)}, width,
                              table + row * width);
    }
  }
}

void dot_with_rows(Blending blending, const KernelArguments& arguments, int64_t begin,
                   int64_t end) {
  const int64_t width = blending.width;
  for (int64_t point = begin; point < end; ++point) {
    const float* given = arguments.input<float>(1 + blending.taps) + point * width;
    for (int64_t tap = 0; tap < blending.taps; ++tap) {
      const float* row = arguments.input<float>(0) + blending.row(arguments, tap, point) * width;
      FloatVec sum = splat(0.0f);
      for_each_vector(width, [&](int64_t i, auto part) HWY_ATTR {
        sum = hn::MulAdd(load(row + i, part), load(given + i, part), sum);
      });
      arguments.output<float>(tap)[point] = sum_of_lanes(sum);
    }
  }
}

std::unique_ptr<Kernel> prepare_blend(int taps, bool gives_dots, const KernelRequest& request) {
  const Shape& table = request.input(0).shape;
  const Blending blending{taps, table[0], table[1], request.input(1).size()};
  const auto compute = gives_dots ? dot_with_rows : blend_points;
  return make_kernel([=](const KernelArguments& arguments) {
    parallel_for(blending.points, kGrain / (taps * std::max(blending.width, kLanes)),
                 [&](int64_t begin, int64_t end) { compute(blending, arguments, begin, end); });
  });
}

std::unique_ptr<Kernel> prepare_spread(const spec::BlendTableGradient& spec,
                                       const KernelRequest& request) {
  const Blending blending{spec.taps, spec.rows, request.output().shape[1], request.input(1).size()};
  const int64_t parts = owners_of_rows(request.input(0).size() * spec.taps, blending.width);
  return make_kernel([=](const KernelArguments& arguments) {
    parallel_tasks(parts, [&](int64_t part, int /*thread*/) {
      spread_to_rows(blending, arguments, blending.rows * part / parts,
                     blending.rows * (part + 1) / parts);
    });
  });
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(prepare_resample);
HWY_EXPORT(prepare_resample_twice);
HWY_EXPORT(prepare_blend);
HWY_EXPORT(prepare_spread);

bool has_floats(const KernelRequest& request) {
  return float32_only(request) && request.input(0).size() > 0;
}

// Padding a few long lines would take less time than listing their taps.
bool supports_resample(const spec::Resample& spec, const KernelRequest& request) {
  constexpr int64_t kLeastLines = 32;
  return has_floats(request) &&
         (!spec.pads() || request.input(0).size() >= kLeastLines * spec.input_extent);
}

// Row-major planes, enough of them to share among threads.
bool supports_resample_twice(const spec::ResampleTwice& spec, const KernelRequest& request) {
  const Layout& input = request.input(0);
  const int axis = input.rank() - 2;
  return supports_resample(spec.first, request) && supports_resample(spec.second, request) &&
         input.is_row_major() && request.output().is_row_major() &&
         std::min(spec.first.axis, spec.second.axis) == axis &&
         extent_product(input.shape, 0, axis) >= 4 * thread_count();
}

const Registration<spec::ResampleTwice> kResampleTwice(
    [](const spec::ResampleTwice& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_resample_twice)(spec, request);
    },
    supports_resample_twice);
const Registration<spec::Resample> kResample(
    [](const spec::Resample& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_resample)(spec, false, request);
    },
    supports_resample);
const Registration<spec::ResampleGradient> kResampleGradient(
    [](const spec::ResampleGradient& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_resample)(spec.resample, true, request);
    },
    float32_only);
const Registration<spec::Blend> kBlend(
    [](const spec::Blend& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_blend)(spec.taps, false, request);
    },
    has_floats);
const Registration<spec::BlendWeightGradients> kBlendWeightGradients(
    [](const spec::BlendWeightGradients& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_blend)(spec.taps, true, request);
    },
    has_floats);
const Registration<spec::BlendTableGradient> kBlendTableGradient(
    [](const spec::BlendTableGradient& spec, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_spread)(spec, request);
    },
    has_floats);

}  // namespace
}  // namespace glueball::cpu
#endif
