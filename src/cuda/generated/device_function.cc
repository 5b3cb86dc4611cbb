#include "cuda/generated/device_function.h"

#include <algorithm>
#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "core/check.h"
#include "cuda/generated/kernel_cache.h"

namespace glueball::cuda {
namespace {

// Joins files into one text. So the compiler needs no files, and a source is its own cache key.
class Source {
 public:
  void include(std::string_view path) {
    if (std::find(included_.begin(), included_.end(), path) != included_.end()) return;
    const auto files = device_files();
    const auto file = std::find_if(files.begin(), files.end(),
                                   [&](const DeviceFile& other) { return other.path == path; });
    require(file != files.end(), "the library lacks the device source {}", path);
    included_.push_back(file->path);

    constexpr std::string_view kInclude = "#include \"";
    mark_line(1, path);
    std::string_view rest = file->text;
    for (int number = 1; !rest.empty(); ++number) {
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (line.starts_with(kInclude)) {
        include(line.substr(kInclude.size(), line.rfind('"') - kInclude.size()));
        mark_line(number + 1, path);
        continue;
      }
      if (!line.starts_with("#include <") && line != "#pragma once") text_ += line;
      text_ += '\n';
    }
  }

  std::string with_ending(const std::string& ending) && {
    mark_line(1, "generated");
    return std::move(text_ += ending);
  }

 private:
  void mark_line(int number, std::string_view path) {
    text_ += text("#line {} \"{}\"\n", number, path);
  }

  std::vector<std::string_view> included_;
  std::string text_;
};

// What profilers call the kernel.
std::string entry_of(const DeviceFunction& function) {
  return "glueball_" + function.name.substr(0, function.name.find('<'));
}

std::string source_of(const DeviceFunction& function, size_t parameter_bytes, size_t pointers) {
  constexpr std::string_view kFolder = "cuda/generated/device";
  Source source;
  source.include(text("{}/standard.cuh", kFolder));
  source.include(text("{}/{}", kFolder, function.file));

  std::string arguments = function.takes_list ? ", call.pointers" : "";
  for (size_t i = 0; i < pointers && !function.takes_list; ++i) {
    arguments += text(", call.pointers[{}]", i);
  }
  return std::move(source).with_ending(text(
      R"(namespace glueball::cuda::device {{
{0}
struct Call {{
  decltype(parameters_of(&{1})) parameters;
  {2}
}};
static_assert(sizeof(Call) == {3}, "the host lays the parameters out otherwise");
extern "C" __global__ void __launch_bounds__({4}) {5}(const Call __grid_constant__ call) {{
  {1}(call.parameters{6});
}}
}}
)",
      function.definition, function.name,
      pointers == 0 ? "" : text("AnyPointer pointers[{}];", pointers),
      parameter_bytes + pointers * sizeof(void*), function.threads, entry_of(function), arguments));
}

}  // namespace

std::string spelling_of(DType dtype) {
  switch (dtype) {
    case DType::kFloat32:
      return "float";
    case DType::kFloat64:
      return "double";
    case DType::kFloat16:
      return "Float16";
    case DType::kBFloat16:
      return "BFloat16";
    case DType::kBool:
      return "bool";
    default:
      return to_string(dtype) + "_t";
  }
}

Function load_kernel(Gpu& gpu, const DeviceFunction& function, size_t parameter_bytes,
                     size_t pointers) {
  static std::mutex mutex;
  static std::map<std::tuple<int, std::string, std::string, size_t>, Function> loaded;
  const std::scoped_lock lock(mutex);
  Function& kernel = loaded[{gpu.id(), function.name, function.definition, pointers}];
  if (kernel == nullptr) {
    const std::string image =
        compile_cached(gpu.compiler(), source_of(function, parameter_bytes, pointers),
                       gpu.properties().compute_capability, kernel_cache_folder());
    kernel = gpu.driver().load(image, entry_of(function).c_str());
  }
  return kernel;
}

}  // namespace glueball::cuda
