#include "core/specs/sparse.h"

#include "core/element_types.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cpu/sparse.cc"
#include <hwy/foreach_target.h>

#include "cpu/weighted_rows-inl.h"

HWY_BEFORE_NAMESPACE();
namespace glueball::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t kWorkPerTask = 1 << 14;

template <class T>
struct CsrOperands {
  explicit CsrOperands(const KernelArguments& arguments)
      : values(arguments.input<T>(0)),
        columns(arguments.input<int64_t>(1)),
        starts(arguments.input<int64_t>(2)),
        dense(arguments.input<T>(3)),
        output(arguments.output<T>()) {}

  const T* values;
  const int64_t* columns;
  const int64_t* starts;
  const T* dense;
  T* output;
};

template <class T>
void multiply_rows(const CsrOperands<T>& csr, int64_t width, int64_t begin, int64_t end) {
  for (int64_t row = begin; row < end; ++row) {
    const int64_t first = csr.starts[row];
    sum_weighted_rows(
        csr.starts[row + 1] - first,
        [&](int64_t i) {
          return WeightedRow<T>{csr.dense + csr.columns[first + i] * width, csr.values[first + i]};
        },
        width, csr.output + row * width);
  }
}

// Computes rows [begin, end) of the result, for which it reads all of the sparse matrix.
template <class T>
void multiply_transposed(const CsrOperands<T>& csr, int64_t rows, int64_t width, int64_t begin,
                         int64_t end) {
  std::fill(csr.output + begin * width, csr.output + end * width, T{0});
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t i = csr.starts[row]; i < csr.starts[row + 1]; ++i) {
      if (csr.columns[i] < begin || csr.columns[i] >= end) continue;
      add_weighted_row<T>({csr.dense + row * width, csr.values[i]}, width,
                          csr.output + csr.columns[i] * width);
    }
  }
}

template <class T>
std::unique_ptr<Kernel> product_kernel(const spec::CsrProduct& product,
                                       const KernelRequest& request) {
  const int64_t rows = request.input(2).size() - 1;
  const int64_t width = request.output().shape[1];
  const int64_t work = std::max<int64_t>(request.input(0).size() * width, 1);
  return make_kernel([=](const KernelArguments& arguments) {
    const CsrOperands<T> csr(arguments);
    if (!product.is_transposed) {
      return parallel_for(rows, rows * kWorkPerTask / work, [&](int64_t begin, int64_t end) {
        multiply_rows(csr, width, begin, end);
      });
    }
    const int64_t parts = owners_of_rows(work, width);
    parallel_tasks(parts, [&](int64_t part, int /*thread*/) {
      multiply_transposed(csr, rows, width, product.output_rows * part / parts,
                          product.output_rows * (part + 1) / parts);
    });
  });
}

std::unique_ptr<Kernel> prepare_csr_product(const spec::CsrProduct& product,
                                            const KernelRequest& request) {
  return visit_real(request.output().dtype,
                    [&]<class T>() { return product_kernel<T>(product, request); });
}

}  // namespace
}  // namespace glueball::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace glueball::cpu {
namespace {

HWY_EXPORT(prepare_csr_product);

const Registration<spec::CsrProduct> kCsrProduct(
    [](const spec::CsrProduct& product, const KernelRequest& request) {
      return HWY_DYNAMIC_DISPATCH(prepare_csr_product)(product, request);
    },
    reals_only);

}  // namespace
}  // namespace glueball::cpu
#endif
