// Prints the float32 operations a second that some threads reach with nothing but multiply-adds.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <string>
#include <thread>
#include <vector>

namespace {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
#elif defined(__AVX__)
constexpr int kLanes = 8;
#else
constexpr int kLanes = 4;
#endif
using Vector = float __attribute__((vector_size(kLanes * sizeof(float))));

constexpr int kChains = 12;  // enough to hide the latency of two units
constexpr int kRepeats = 10'000'000;

void multiply_and_add() {
  volatile float opaque = 0.5F;
  const Vector factor = Vector{} + opaque;
  Vector sums[kChains];
  for (Vector& sum : sums) sum = Vector{} + opaque;
  for (int repeat = 0; repeat < kRepeats; ++repeat) {
#pragma GCC unroll 12
    for (Vector& sum : sums) sum = sum * factor + factor;
  }
#pragma GCC unroll 12
  for (const Vector& sum : sums) opaque = sum[0] + sum[kLanes - 1];
}

}  // namespace

int main(int argc, char** argv) {
  const int thread_count = argc > 1 ? std::stoi(argv[1]) : 1;
  double best = 0;
  for (int attempt = 0; attempt < 20; ++attempt) {
    const auto start = std::chrono::steady_clock::now();
    {
      std::vector<std::jthread> threads(thread_count);
      for (std::jthread& thread : threads) thread = std::jthread(multiply_and_add);
    }
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    best = std::max(best, 2.0 * kLanes * kChains * kRepeats * thread_count / seconds.count());
  }
  std::printf("%.0f\n", best);
}
