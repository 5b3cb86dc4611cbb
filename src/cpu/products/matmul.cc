// Chooses the algorithm for each matrix product.
#include "cpu/products/reference.h"
#include "cpu/registry.h"

namespace glueball::cpu {
namespace {

const Registration<spec::MatMul> kMatMul(reference_matmul, no_halves);

}  // namespace
}  // namespace glueball::cpu
