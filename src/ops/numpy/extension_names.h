// Classic operators that MXNet 2.0 also offers for NumPy-mode arrays, with the same arguments.
#pragma once

#include <string_view>
#include <utility>

namespace glueball {

inline constexpr std::pair<std::string_view, std::string_view> kAlsoInNumpyExtension[] = {
    {"npx.add_n", "add_n"},
    {"npx.batch_norm_with_relu", "_contrib_BatchNormWithReLU"},
    {"npx.bipartite_matching", "_contrib_bipartite_matching"},
    {"npx.box_decode", "_contrib_box_decode"},
    {"npx.box_encode", "_contrib_box_encode"},
    {"npx.box_iou", "_contrib_box_iou"},
    {"npx.box_nms", "_contrib_box_nms"},
    {"npx.broadcast_greater", "broadcast_greater"},
    {"npx.broadcast_like", "broadcast_like"},
    {"npx.contrib_calibrate_entropy", "_contrib_calibrate_entropy"},
    {"npx.contrib_quantize", "_contrib_quantize"},
    {"npx.contrib_quantize_v2", "_contrib_quantize_v2"},
    {"npx.ctc_loss", "CTCLoss"},
    {"npx.deformable_convolution", "_contrib_DeformableConvolution"},
    {"npx.instance_norm", "InstanceNorm"},
    {"npx.interleaved_matmul_encdec_qk", "_contrib_interleaved_matmul_encdec_qk"},
    {"npx.interleaved_matmul_encdec_valatt", "_contrib_interleaved_matmul_encdec_valatt"},
    {"npx.interleaved_matmul_selfatt_qk", "_contrib_interleaved_matmul_selfatt_qk"},
    {"npx.interleaved_matmul_selfatt_valatt", "_contrib_interleaved_matmul_selfatt_valatt"},
    {"npx.modulated_deformable_convolution", "_contrib_ModulatedDeformableConvolution"},
    {"npx.norm", "norm"},
    {"npx.pad", "Pad"},
    {"npx.quantized_act", "_contrib_quantized_act"},
    {"npx.quantized_conv", "_contrib_quantized_conv"},
    {"npx.quantized_elemwise_add", "_contrib_quantized_elemwise_add"},
    {"npx.quantized_elemwise_mul", "_contrib_quantized_elemwise_mul"},
    {"npx.quantized_embedding", "_contrib_quantized_embedding"},
    {"npx.quantized_flatten", "_contrib_quantized_flatten"},
    {"npx.quantized_fully_connected", "_contrib_quantized_fully_connected"},
    {"npx.quantized_pooling", "_contrib_quantized_pooling"},
    {"npx.random.categorical", "_sample_multinomial"},
    {"npx.requantize", "_contrib_requantize"},
    {"npx.round_ste", "_contrib_round_ste"},
    {"npx.scalar_poisson", "_random_poisson"},
    {"npx.sequence_last", "SequenceLast"},
    {"npx.sequence_reverse", "SequenceReverse"},
    {"npx.sign_ste", "_contrib_sign_ste"},
    {"npx.slice_channel", "SliceChannel"},
    {"npx.slice_like", "slice_like"},
    {"npx.stop_gradient", "BlockGrad"},
    {"npx.sync_batch_norm", "_contrib_SyncBatchNorm"},
    {"npx.tensor_poisson", "_sample_poisson"},
};

}  // namespace glueball
