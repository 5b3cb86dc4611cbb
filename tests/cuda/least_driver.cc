// As much of a driver as loading a plug-in asks for, with answers from the environment.
#include <cuda.h>

#include <cstdio>
#include <cstdlib>

namespace {

int setting(const char* name) { return std::strtol(std::getenv(name), nullptr, 10); }

}  // namespace

CUresult cuDriverGetVersion(int* driverVersion) {
  *driverVersion = setting("DRIVER_VERSION");
  return CUDA_SUCCESS;
}

CUresult cuInit(unsigned /*Flags*/) {
  return setting("DRIVER_GPUS") == 0 ? CUDA_ERROR_NO_DEVICE : CUDA_SUCCESS;
}

CUresult cuGetErrorName(CUresult /*error*/, const char** pStr) {
  *pStr = "CUDA_ERROR_NO_DEVICE";
  return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult /*error*/, const char** pStr) {
  *pStr = "no device";
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetCount(int* count) {
  *count = setting("DRIVER_GPUS");
  return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
  *device = ordinal;
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char* name, int len, CUdevice dev) {
  std::snprintf(name, len, "card %d", dev);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int* pi, CUdevice_attribute attrib, CUdevice /*dev*/) {
  const int capability = setting("DRIVER_CAPABILITY");
  *pi = attrib == CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR ? capability % 10 : capability / 10;
  return CUDA_SUCCESS;
}
