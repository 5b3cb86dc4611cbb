// Classifies samples with a saved model, from several threads at once.
#include <glueball/glueball.h>

#include <future>
#include <iostream>

using namespace glueball;

namespace {

constexpr int64_t kThreads = 4;

// The likeliest class of each sample.
std::vector<float> classify(const Model& model, const Array& batch) {
  return nd::argmax(model(batch), 1).to_vector<float>();
}

void run(const char* symbol_path, const char* params_path, const char* samples_path) {
  const NamedArrays file = nd::load(samples_path);
  if (file.size() != 1 || !file.begin()->second || file.begin()->second.rank() < 2) {
    throw std::runtime_error(std::string(samples_path) + " must hold one array, a sample a row");
  }
  const Array samples = nd::cast(file.begin()->second, DType::kFloat32);
  const int64_t count = samples.extent(0);
  const int64_t share = (count + kThreads - 1) / kThreads;

  const Model model = Model::load(symbol_path, params_path);
  std::vector<std::future<std::vector<float>>> answers;
  for (int64_t first = 0; first < count; first += share) {
    const Array batch = nd::slice_axis(samples, 0, first, std::min(first + share, count));
    answers.push_back(std::async(std::launch::async, classify, model, batch));
  }
  for (auto& answer : answers) {
    for (const float label : answer.get()) std::cout << label << '\n';
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 4) {
    std::cerr << "usage: classify SYMBOL.json WEIGHTS.params SAMPLES.npy\n";
    return 2;
  }
  try {
    run(argv[1], argv[2], argv[3]);
  } catch (const std::exception& error) {
    std::cerr << "classify: " << error.what() << '\n';
    return 1;
  }
}
