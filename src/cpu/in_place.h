#pragma once

#include "core/backend.h"

namespace glueball::cpu {

// Like `make_kernel`, for a function that has finished with each element of input 0 by the time it
// writes that element of output 0.
template <class Function>
std::unique_ptr<Kernel> make_in_place_kernel(Function function, size_t scratch_bytes = 0) {
  class InPlaceKernel final : public Kernel {
   public:
    InPlaceKernel(Function&& function, size_t bytes)
        : function_(std::move(function)), scratch_bytes_(bytes) {}
    void run(const KernelArguments& arguments) const override { function_(arguments); }
    size_t scratch_bytes() const override { return scratch_bytes_; }
    bool can_overwrite(size_t input) const override { return input == 0; }

   private:
    Function function_;
    size_t scratch_bytes_;
  };
  return std::make_unique<InPlaceKernel>(std::move(function), scratch_bytes);
}

}  // namespace glueball::cpu
