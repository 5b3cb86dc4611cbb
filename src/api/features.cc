#include "api/features.h"

#include "core/accelerator.h"
#include "core/check.h"
#include "core/profiler.h"
#include "cpu/lapack.h"

namespace glueball {

std::vector<Feature> list_features() {
  const bool has_gpu = accelerator().device_count() > 0;
  std::vector<Feature> features = {{"CUDA", has_gpu},
                                   {"CUDNN", has_gpu},
                                   {"CUDA_RTC", has_gpu},
                                   {"DIST_KVSTORE", false},  // only Python can join other workers
                                   {"INT64_TENSOR_SIZE", true},
                                   {"LAPACK", cpu::has_lapack()},
                                   {"PROFILER", profiler::kIsBuilt}};
  // Libraries and options of MXNet's build that have no part in Glueball's. Vector instructions are
  // among them, since kernels choose those at run time.
  for (const char* name : {"NCCL",       "TENSORRT",   "CPU_SSE",        "CPU_SSE2", "CPU_SSE3",
                           "CPU_SSE4_1", "CPU_SSE4_2", "CPU_SSE4A",      "CPU_AVX",  "CPU_AVX2",
                           "OPENMP",     "SSE",        "F16C",           "JEMALLOC", "BLAS_OPEN",
                           "BLAS_ATLAS", "BLAS_MKL",   "BLAS_APPLE",     "MKLDNN",   "OPENCV",
                           "CAFFE",      "CXX14",      "SIGNAL_HANDLER", "DEBUG",    "TVM_OP"}) {
    features.push_back({name, false});
  }
  return features;
}

void check_graph_back_end(std::string_view name) {
  for (const char* known : {"default", "MKLDNN", "MKLDNN_QUANTIZE", "ONEDNN", "ONEDNN_QUANTIZE"}) {
    if (name == known) return;
  }
  fail(ErrorKind::kNotImplemented, "there is no graph back end '{}'", name);
}

}  // namespace glueball
