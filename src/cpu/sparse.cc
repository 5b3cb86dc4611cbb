#include "core/specs/sparse.h"

#include "core/element_types.h"
#include "core/thread_pool.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

constexpr int64_t kWorkPerTask = 1 << 14;

template <class T>
void add_multiple(T* __restrict target, const T* __restrict source, T factor, int64_t count) {
  constexpr int64_t kBlock = 8;  // a fixed length, which the compiler turns into vectors
  for (; count >= kBlock; count -= kBlock, target += kBlock, source += kBlock) {
    for (int64_t i = 0; i < kBlock; ++i) target[i] += factor * source[i];
  }
  for (int64_t i = 0; i < count; ++i) target[i] += factor * source[i];
}

template <class T>
std::unique_ptr<Kernel> product_kernel(const spec::CsrProduct& product,
                                       const KernelRequest& request) {
  const int64_t rows = request.input(2).size() - 1;
  const int64_t width = request.output().shape[1];
  const int64_t work = std::max<int64_t>(request.input(0).size() * width, 1);
  // Rows of the transpose's product are written from all rows of the matrix, so it is one task.
  const int64_t grain = product.is_transposed ? rows : rows * kWorkPerTask / work;
  return make_kernel([=](const KernelArguments& arguments) {
    const T* values = arguments.input<T>(0);
    const auto* columns = arguments.input<int64_t>(1);
    const auto* starts = arguments.input<int64_t>(2);
    const T* dense = arguments.input<T>(3);
    T* output = arguments.output<T>();
    std::fill_n(output, product.output_rows * width, T{0});
    parallel_for(rows, grain, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) {
        for (int64_t i = starts[row]; i < starts[row + 1]; ++i) {
          const int64_t written = product.is_transposed ? columns[i] : row;
          const int64_t read = product.is_transposed ? row : columns[i];
          add_multiple(output + written * width, dense + read * width, values[i], width);
        }
      }
    });
  });
}

std::unique_ptr<Kernel> prepare_product(const spec::CsrProduct& product,
                                        const KernelRequest& request) {
  return visit_real(request.output().dtype,
                    [&]<class T>() { return product_kernel<T>(product, request); });
}

const Registration<spec::CsrProduct> kCsrProduct(prepare_product, reals_only);

}  // namespace
}  // namespace glueball::cpu
