// A tour of arrays, operators, gradients and errors.
#include <glueball/glueball.h>

#include <iostream>

using namespace glueball;

int main() {
  const Array a = nd::array({1, 2, 3, 4, 5, 6}, {2, 3});
  const Array b = 2 * a - nd::arange(0, 3);
  std::cout << nd::dot(b, nd::transpose(a)) << '\n';
  const std::vector<float> values = b.to_vector<float>();

  const Array image = nd::uniform({1, 3, 8, 8});
  const Array pooled =
      nd::op("Pooling", {image}, {{"kernel", {2, 2}}, {"stride", {2, 2}}, {"pool_type", "avg"}});
  const ArrayList halves = call("split", {pooled}, {{"num_outputs", 2}, {"axis", 3}});
  std::cout << values.size() << " values; halves of " << to_string(halves[0]) << '\n';

  const Array x = nd::array({1, 2, 3});
  attach_grad(x);
  {
    const Recording recording;
    backward(nd::sum(x * x));
  }
  std::cout << gradient_of(x) << '\n';  // [2, 4, 6] float32 (3,)

  try {
    nd::dot(a, a);
  } catch (const Error& error) {
    std::cout << error.what() << '\n';
  }
}
