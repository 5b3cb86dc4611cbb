// The functions of the C API that have no meaning here. They read no arguments, so this file does
// without their declarations.
#include <stdexcept>

#include "capi/guard.h"

namespace {

int refuse(const char* function, const char* reason) {
  return glueball::capi::guarded_unlocked(function, [&] { throw std::runtime_error(reason); });
}

constexpr const char* kNoServers = "stores have no servers; train on several machines from Python";
constexpr const char* kNoEngine =
    "there is no dependency engine: work is done when its call returns";
constexpr const char* kNoFunctions =
    "the old functions are operators here; call MXImperativeInvoke";
constexpr const char* kNoKernels = "users' CUDA kernels are not compiled";
constexpr const char* kNoLibraries = "only Glueball's Python package loads libraries of operators";
constexpr const char* kNoPasses = "graphs have no NNVM passes or control dependencies";
constexpr const char* kNoQuantizer =
    "convert the model with `glueball quantize`, and load the result";
constexpr const char* kNoCasts =
    "convert the model with Glueball's Python package, and load the result";
constexpr const char* kNoCalls =
    "the tape keeps gradient rules, and not the operators that were called";
constexpr const char* kNoGradientGraph = "MXNet never implemented it; use an executor or autograd";
constexpr const char* kNoTvm = "there is no TVM runtime";
constexpr const char* kNoPartitions = "graphs are not partitioned: every plan is fused whole";

}  // namespace

#define GLUEBALL_REFUSE(function, reason) \
  extern "C" [[gnu::visibility("default")]] int function() { return refuse(#function, reason); }

GLUEBALL_REFUSE(MXAutogradGetSymbol, kNoCalls)
GLUEBALL_REFUSE(MXSymbolGrad, kNoGradientGraph)
GLUEBALL_REFUSE(MXLoadLib, kNoLibraries)
GLUEBALL_REFUSE(MXKVStoreRunServer, kNoServers)
GLUEBALL_REFUSE(MXQuantizeSymbol, kNoQuantizer)
GLUEBALL_REFUSE(MXSetCalibTableToQuantizedSymbol, kNoQuantizer)
GLUEBALL_REFUSE(MXReducePrecisionSymbol, kNoCasts)
GLUEBALL_REFUSE(MXEnginePushAsync, kNoEngine)
GLUEBALL_REFUSE(MXEnginePushAsyncND, kNoEngine)
GLUEBALL_REFUSE(MXEnginePushSync, kNoEngine)
GLUEBALL_REFUSE(MXEnginePushSyncND, kNoEngine)
GLUEBALL_REFUSE(MXGetFunction, kNoFunctions)
GLUEBALL_REFUSE(MXFuncDescribe, kNoFunctions)
GLUEBALL_REFUSE(MXFuncGetInfo, kNoFunctions)
GLUEBALL_REFUSE(MXFuncInvoke, kNoFunctions)
GLUEBALL_REFUSE(MXFuncInvokeEx, kNoFunctions)
GLUEBALL_REFUSE(MXRtcCreate, kNoKernels)
GLUEBALL_REFUSE(MXRtcFree, kNoKernels)
GLUEBALL_REFUSE(MXRtcPush, kNoKernels)
GLUEBALL_REFUSE(MXRtcCudaKernelCall, kNoKernels)
GLUEBALL_REFUSE(MXRtcCudaKernelCreate, kNoKernels)
GLUEBALL_REFUSE(MXRtcCudaKernelFree, kNoKernels)
GLUEBALL_REFUSE(MXRtcCudaModuleCreate, kNoKernels)
GLUEBALL_REFUSE(MXRtcCudaModuleFree, kNoKernels)
GLUEBALL_REFUSE(MXLoadTVMOp, kNoTvm)
GLUEBALL_REFUSE(MXLoadTVMConfig, kNoTvm)
GLUEBALL_REFUSE(MXTVMBridge, kNoTvm)
GLUEBALL_REFUSE(MXBuildSubgraphByOpNames, kNoPartitions)
GLUEBALL_REFUSE(MXSetSubgraphPropertyOpNames, kNoPartitions)
GLUEBALL_REFUSE(MXSetSubgraphPropertyOpNamesV2, kNoPartitions)
GLUEBALL_REFUSE(MXRemoveSubgraphPropertyOpNames, kNoPartitions)
GLUEBALL_REFUSE(MXRemoveSubgraphPropertyOpNamesV2, kNoPartitions)
GLUEBALL_REFUSE(NNAddControlDeps, kNoPasses)
GLUEBALL_REFUSE(NNGraphApplyPasses, kNoPasses)
GLUEBALL_REFUSE(NNGraphCreate, kNoPasses)
GLUEBALL_REFUSE(NNGraphFree, kNoPasses)
GLUEBALL_REFUSE(NNGraphGetJSONAttr, kNoPasses)
GLUEBALL_REFUSE(NNGraphGetSymbol, kNoPasses)
GLUEBALL_REFUSE(NNGraphSetJSONAttr, kNoPasses)
GLUEBALL_REFUSE(NNGraphSetNodeEntryListAttr_, kNoPasses)
