// NVIDIA's run-time compiler.
#include <nvrtc.h>

#include <algorithm>
#include <array>
#include <vector>

#include "cuda/plugin/parts.h"

#define GLUEBALL_CHECKED(function, ...) check(function(__VA_ARGS__), #function)

namespace glueball::cuda {
namespace {

// Functions need no `__device__`, so the host can share them. Only those that ask for it fuse a
// multiplication with an addition, so fusing kernels changes no result.
constexpr std::array kOptions = {"--std=c++20", "--device-as-default-execution-space",
                                 "--fmad=false", "--device-int128"};

void check(nvrtcResult result, const char* call, const std::string& details = "") {
  if (result == NVRTC_SUCCESS) return;
  throw Error(ErrorKind::kGeneral,
              std::string(call) + " failed: " + nvrtcGetErrorString(result) + details);
}

class Program {
 public:
  explicit Program(const std::string& source) {
    GLUEBALL_CHECKED(nvrtcCreateProgram, &program_, source.c_str(), "kernel.cu", 0, nullptr,
                     nullptr);
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { nvrtcDestroyProgram(&program_); }

  void compile(const std::string& architecture) const {
    const std::string target = "--gpu-architecture=" + architecture;
    std::vector<const char*> options(kOptions.begin(), kOptions.end());
    options.push_back(target.c_str());
    const nvrtcResult result =
        nvrtcCompileProgram(program_, static_cast<int>(options.size()), options.data());
    if (result == NVRTC_SUCCESS) return;
    check(result, "nvrtcCompileProgram", "\n" + read(nvrtcGetProgramLogSize, nvrtcGetProgramLog));
  }

  std::string read(decltype(nvrtcGetPTXSize) get_size, decltype(nvrtcGetPTX) get) const {
    size_t size = 0;
    check(get_size(program_, &size), "measuring NVRTC's output");
    std::string bytes(size, '\0');
    check(get(program_, bytes.data()), "reading NVRTC's output");
    return bytes;
  }

 private:
  nvrtcProgram program_ = nullptr;
};

// The newest that NVRTC knows, of those that the device can run.
int architecture_for(int compute_capability) {
  int count = 0;
  GLUEBALL_CHECKED(nvrtcGetNumSupportedArchs, &count);
  std::vector<int> known(count);
  GLUEBALL_CHECKED(nvrtcGetSupportedArchs, known.data());
  const auto newer = std::upper_bound(known.begin(), known.end(), compute_capability);
  return newer == known.begin() ? compute_capability : *(newer - 1);
}

class NvrtcCompiler final : public Compiler {
 public:
  std::string version() override {
    int major = 0;
    int minor = 0;
    GLUEBALL_CHECKED(nvrtcVersion, &major, &minor);
    std::string version = "NVRTC " + std::to_string(major) + "." + std::to_string(minor);
    for (const char* option : kOptions) version += std::string(" ") + option;
    return version;
  }

  // Machine code, since a driver refuses PTX from a newer NVRTC. But a device that is newer than
  // NVRTC needs PTX, and then its driver is newer too.
  std::string compile(const std::string& source, int compute_capability) override {
    const int architecture = architecture_for(compute_capability);
    const bool is_exact = architecture == compute_capability;
    const Program program(source);
    program.compile((is_exact ? "sm_" : "compute_") + std::to_string(architecture));
    return is_exact ? program.read(nvrtcGetCUBINSize, nvrtcGetCUBIN)
                    : program.read(nvrtcGetPTXSize, nvrtcGetPTX);
  }
};

}  // namespace

std::unique_ptr<Compiler> make_nvrtc_compiler() { return std::make_unique<NvrtcCompiler>(); }

}  // namespace glueball::cuda
