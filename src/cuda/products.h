// What matrix products and convolutions share.
#pragma once

#include <optional>

#include "core/backend.h"
#include "core/specs/products.h"
#include "cuda/gpu.h"
#include "glueball/array.h"

namespace glueball::cuda {

// One of MXNet's switches in the environment, if it is set.
std::optional<bool> switch_named(const char* name);

// Hands out the parts of a kernel's scratch, each aligned as the libraries want it.
class ScratchParts {
 public:
  // Returns the part's offset.
  size_t add(size_t bytes);
  size_t bytes() const;
  static std::byte* address(const KernelArguments& arguments, size_t offset);

 private:
  size_t end_ = 0;
};

// A copy between two layouts.
class Rearrangement {
 public:
  Rearrangement(const Layout& source, const Layout& target, Gpu& gpu);
  void operator()(const void* source, void* target) const;

 private:
  std::unique_ptr<Kernel> copy_;
};

// The epilogue of a product, as one generated kernel that works in place on its output.
class EpiloguePass {
 public:
  EpiloguePass(const spec::Epilogue& epilogue, const Layout& output, int channel_axis, Gpu& gpu);
  // Takes the product's own arguments.
  void run(const KernelArguments& arguments) const;

 private:
  size_t operand_count_;
  ArrayList bounds_;             // of a clip
  std::unique_ptr<Kernel> map_;  // null if there is nothing to do
};

}  // namespace glueball::cuda
