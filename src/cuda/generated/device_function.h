// From the name of a function in `device/` to a kernel that a GPU has loaded.
//
// Such a function takes a struct of `device/parameters.h` and then pointers. Its template arguments
// are dtypes, vector widths and options, never sizes, so new shapes seldom need new kernels.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "cuda/generated/device/parameters.h"
#include "cuda/gpu.h"
#include "glueball/dtype.h"

namespace glueball::cuda {

// The files that device code is made of, by their paths under `src`. The build embeds them.
struct DeviceFile {
  std::string_view path;
  std::string_view text;
};
std::span<const DeviceFile> device_files();

struct DeviceFunction {
  std::string_view file;
  std::string name;        // with its template arguments
  std::string definition;  // if it is generated, and the file has only what that calls
  unsigned threads = device::kBlockThreads;
  bool takes_list = false;  // the pointers come as one array
};

// How device code spells a template argument.
std::string spelling_of(DType dtype);
inline std::string spelling_of(bool flag) { return flag ? "true" : "false"; }
inline std::string spelling_of(int number) { return std::to_string(number); }
inline std::string spelling_of(const std::string& type) { return type; }

// `instance("softmax", DType::kFloat32, 4)` is "softmax<float, 4>".
template <class First, class... Others>
std::string instance(const char* name, const First& first, const Others&... others) {
  return (name + ("<" + spelling_of(first))) + ((", " + spelling_of(others)) + ... + ">");
}

// The kernel takes one struct: the function's parameters, and then its pointers. It is compiled at
// the first call, unless the disk cache has it.
Function load_kernel(Gpu& gpu, const DeviceFunction& function, size_t parameter_bytes,
                     size_t pointers);

// Runs a function on many arrays, whose addresses are among its parameters. Each launch takes as
// many as fit.
template <class Parameters, class Item>
class ItemLauncher {
 public:
  // `items` is the part of `parameters` that this fills in.
  ItemLauncher(Gpu& gpu, DeviceFunction function, Parameters& parameters,
               device::Items<Item>& items)
      : gpu_(gpu), function_(std::move(function)), parameters_(parameters), items_(items) {
    items_.count = 0;
  }

  void add(const Item& item, int64_t blocks) {
    if (blocks == 0) return;
    items_.first_blocks[items_.count] = blocks_;
    items_.items[items_.count] = item;
    blocks_ += blocks;
    if (++items_.count == device::kMostItems) flush();
  }

  void flush() {
    if (items_.count == 0) return;
    gpu_.launch(load_kernel(gpu_, function_, sizeof(Parameters), 0),
                {{blocks_}, {function_.threads}}, parameters_);
    items_.count = 0;
    blocks_ = 0;
  }

 private:
  Gpu& gpu_;
  DeviceFunction function_;
  Parameters& parameters_;
  device::Items<Item>& items_;
  unsigned blocks_ = 0;
};

}  // namespace glueball::cuda
