// The calls of NVRTC that the plug-in makes. An image is just its source, which the simulated
// driver compiles when it is loaded.
#include <nvrtc.h>

#include <algorithm>
#include <string>

struct _nvrtcProgram {
  std::string source;
};

namespace {

template <class T, class Value>
nvrtcResult give(T* result, Value value) {
  *result = value;
  return NVRTC_SUCCESS;
}

}  // namespace

// No real compiler has this version, so none takes these images from a cache.
nvrtcResult nvrtcVersion(int* major, int* minor) { return give(major, *minor = 0); }
nvrtcResult nvrtcGetNumSupportedArchs(int* count) { return give(count, 1); }
nvrtcResult nvrtcGetSupportedArchs(int* architectures) { return give(architectures, 90); }
const char* nvrtcGetErrorString(nvrtcResult /*result*/) {
  return "an error of the simulated NVRTC";
}

nvrtcResult nvrtcCreateProgram(nvrtcProgram* program, const char* source, const char* /*name*/,
                               int /*header_count*/, const char* const* /*headers*/,
                               const char* const* /*header_names*/) {
  return give(program, new _nvrtcProgram{source});
}

nvrtcResult nvrtcDestroyProgram(nvrtcProgram* program) {
  delete *program;
  return give(program, nullptr);
}

nvrtcResult nvrtcCompileProgram(nvrtcProgram /*program*/, int /*option_count*/,
                                const char* const* /*options*/) {
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetProgramLogSize(nvrtcProgram /*program*/, size_t* size) { return give(size, 1); }
nvrtcResult nvrtcGetProgramLog(nvrtcProgram /*program*/, char* log) { return give(log, '\0'); }

nvrtcResult nvrtcGetCUBINSize(nvrtcProgram program, size_t* size) {
  return give(size, program->source.size());
}

nvrtcResult nvrtcGetCUBIN(nvrtcProgram program, char* image) {
  std::copy(program->source.begin(), program->source.end(), image);
  return NVRTC_SUCCESS;
}

nvrtcResult nvrtcGetPTXSize(nvrtcProgram program, size_t* size) {
  return nvrtcGetCUBINSize(program, size);
}
nvrtcResult nvrtcGetPTX(nvrtcProgram program, char* image) { return nvrtcGetCUBIN(program, image); }
