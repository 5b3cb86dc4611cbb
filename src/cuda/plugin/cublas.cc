#include <cublas_v2.h>

#include "cuda/plugin/parts.h"

namespace glueball::cuda {
namespace {

void check(cublasStatus_t status, const char* call) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  throw Error(status == CUBLAS_STATUS_ALLOC_FAILED ? ErrorKind::kMemory : ErrorKind::kGeneral,
              std::string(call) + " failed: " + cublasGetStatusName(status));
}

cudaDataType data_type(DType dtype) {
  return dtype == DType::kFloat64    ? CUDA_R_64F
         : dtype == DType::kFloat16  ? CUDA_R_16F
         : dtype == DType::kBFloat16 ? CUDA_R_16BF
                                     : CUDA_R_32F;
}

cublasComputeType_t compute_type(const Gemm& gemm) {
  if (gemm.dtype == DType::kFloat64) return CUBLAS_COMPUTE_64F;
  return gemm.dtype == DType::kFloat32 && gemm.allows_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32
                                                           : CUBLAS_COMPUTE_32F;
}

cublasOperation_t operation(const Gemm::Operand& operand) {
  return operand.is_transposed ? CUBLAS_OP_T : CUBLAS_OP_N;
}

class Cublas final : public Blas {
 public:
  Cublas() {
    check(cublasCreate(&handle_), "cublasCreate");
    // Or the parts of a split sum would be added in 16 bits.
    check(cublasSetMathMode(handle_, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION),
          "cublasSetMathMode");
  }
  ~Cublas() override { cublasDestroy(handle_); }

  void multiply(const Gemm& gemm, const void* a, const void* b, void* c, void* workspace,
                Stream stream) override {
    use(workspace, stream);
    // The factors have the type in which the product is computed.
    static constexpr float kFloats[] = {0, 1};
    static constexpr double kDoubles[] = {0, 1};
    const auto factor = [&](int value) -> const void* {
      if (gemm.dtype == DType::kFloat64) return &kDoubles[value];
      return &kFloats[value];
    };
    const cudaDataType type = data_type(gemm.dtype);
    if (gemm.batch == 1) {
      check(cublasGemmEx(handle_, operation(gemm.a), operation(gemm.b), gemm.m, gemm.n, gemm.k,
                         factor(1), a, type, gemm.a.leading, b, type, gemm.b.leading, factor(0), c,
                         type, gemm.c.leading, compute_type(gemm), CUBLAS_GEMM_DEFAULT),
            "cublasGemmEx");
    } else {
      check(cublasGemmStridedBatchedEx(
                handle_, operation(gemm.a), operation(gemm.b), gemm.m, gemm.n, gemm.k, factor(1), a,
                type, gemm.a.leading, gemm.a.batch_stride, b, type, gemm.b.leading,
                gemm.b.batch_stride, factor(0), c, type, gemm.c.leading, gemm.c.batch_stride,
                gemm.batch, compute_type(gemm), CUBLAS_GEMM_DEFAULT),
            "cublasGemmStridedBatchedEx");
    }
  }

 private:
  // Setting the stream resets the workspace. Without one of ours, every graph would get its own.
  void use(void* workspace, Stream stream) {
    if (stream == stream_ && workspace == workspace_) return;
    stream_ = nullptr;
    check(cublasSetStream(handle_, reinterpret_cast<cudaStream_t>(stream)), "cublasSetStream");
    check(cublasSetWorkspace(handle_, workspace, kWorkspaceBytes), "cublasSetWorkspace");
    stream_ = stream;
    workspace_ = workspace;
  }

  cublasHandle_t handle_ = nullptr;
  Stream stream_ = nullptr;
  void* workspace_ = nullptr;
};

}  // namespace

std::unique_ptr<Blas> make_cublas() { return std::make_unique<Cublas>(); }

}  // namespace glueball::cuda
