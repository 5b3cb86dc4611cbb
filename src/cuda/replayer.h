// Replays a list of kernels as a CUDA Graph.
//
// A graph holds addresses, so there is one for each set of addresses, captured the second time that
// the set comes. But a batch of data, or a result, may have a new address on every run. A region
// that keeps moving is therefore *staged*: the graph uses a fixed place, which the region is copied
// to before the launch, or from after it.
#pragma once

#include "core/accelerator.h"
#include "cuda/gpu.h"

namespace glueball::cuda {

struct BlockCopy;

class GraphReplayer final : public Replayer {
 public:
  using CopyBlocks = void (*)(Gpu&, std::span<const BlockCopy>);

  GraphReplayer(Gpu& gpu, size_t step_count, std::span<const Region> regions,
                CopyBlocks copy_blocks);
  ~GraphReplayer() override;

  void run(Bases bases, int32_t arena, const Issue& issue) override;

 private:
  struct Tracked : Region {
    std::byte* last_address = nullptr;
    uint32_t moves = 0;  // a bit for each recent run
    bool is_staged = false;

    // Where its place starts, from the base. Operands keep their alignment there.
    int64_t place_begin() const;
    size_t place_bytes() const;
  };
  struct Capture {
    std::vector<std::byte*> addresses;  // of the regions, and then of the arena
    Graph graph = nullptr;
  };

  void replay(Bases bases, int32_t arena, const Issue& issue);
  void choose_staged(Bases bases);
  // Null the first time that these addresses come, or if they cannot be captured.
  Graph graph_for(Bases bases, int32_t arena, const Issue& issue);
  void destroy(const Capture& capture);

  Gpu& gpu_;
  size_t most_staged_bytes_;
  size_t staged_bytes_ = 0;
  int64_t runs_ = 0;
  std::vector<Tracked> regions_;
  CopyBlocks copy_blocks_;
  std::vector<Capture> captures_;  // the most recently used first
  std::string capture_failure_;    // once there is one, nothing more is captured
};

}  // namespace glueball::cuda
