// Compiles kernels with a plug-in's real NVRTC, which needs no GPU.
//
//   compile_kernels PLUG-IN COMPUTE_CAPABILITY SOURCE...
//
// It is linked with the simulated driver, so that the plug-in starts.
#include <dlfcn.h>

#include <cstdio>
#include <fstream>
#include <sstream>

#include "cuda/plugin.h"

int main(int count, char** arguments) {
  using namespace glueball::cuda;
  void* library = dlopen(arguments[1], RTLD_NOW | RTLD_LOCAL);
  if (library == nullptr) {
    std::fprintf(stderr, "%s\n", dlerror());
    return 1;
  }
  Compiler& compiler =
      reinterpret_cast<PluginEntry>(dlsym(library, kPluginEntryName))()->compiler();
  int status = 0;
  for (int i = 3; i < count; ++i) {
    std::ostringstream source;
    source << std::ifstream(arguments[i]).rdbuf();
    try {
      const std::string image = compiler.compile(source.str(), std::stoi(arguments[2]));
      if (!image.starts_with("\177ELF")) throw std::runtime_error("it gave no machine code");
    } catch (const std::exception& error) {
      std::fprintf(stderr, "%s, %s: %s\n", arguments[i], compiler.version().c_str(), error.what());
      status = 1;
    }
  }
  return status;
}
