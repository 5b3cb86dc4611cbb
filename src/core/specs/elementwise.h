#pragma once

#include <string_view>
#include <vector>

#include "core/specs/fields.h"
#include "glueball/dtype.h"
#include "glueball/small_vector.h"

namespace glueball {

enum class ElementOp : uint8_t {
  // One operand, of any dtype.
  kNegative,
  kAbs,
  kSign,
  kSquare,
  kRelu,
  kFloor,
  kCeil,
  kTrunc,
  kRoundHalfAway,
  kRoundHalfDown,
  kRoundHalfEven,
  kBitwiseNot,
  // One floating operand.
  kReciprocal,
  kSqrt,
  kRsqrt,
  kCbrt,
  kExp,
  kExpm1,
  kLog,
  kLog2,
  kLog10,
  kLog1p,
  kSin,
  kCos,
  kTan,
  kArcsin,
  kArccos,
  kArctan,
  kSinh,
  kCosh,
  kTanh,
  kArcsinh,
  kArccosh,
  kArctanh,
  kSigmoid,
  kSoftplus,
  kErf,
  kErfinv,
  kGelu,
  kGamma,
  kLogGamma,
  kDigamma,
  // Tests of one operand.
  kLogicalNot,
  kIsNan,
  kIsInf,
  kIsFinite,
  // Two operands. Integer division truncates, `kMod` takes the divisor's sign and `kFmod` the
  // dividend's. Integer division by zero and `kMod` by zero give 0.
  kAdd,
  kSubtract,
  kMultiply,
  kDivide,
  kMod,
  kFmod,
  kPower,
  kMaximum,
  kMinimum,
  kHypot,
  kArctan2,
  kCopysign,
  kBitwiseAnd,
  kBitwiseOr,
  kBitwiseXor,
  kLcm,
  kLeakyRelu,  // (x, slope)
  // (gradient, the activation's output), but the input for GELU.
  kReluGradient,
  kSigmoidGradient,
  kTanhGradient,
  kGeluGradient,
  // Tests of two operands.
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kLogicalAnd,
  kLogicalOr,
  kLogicalXor,
  // Three operands.
  kSelect,       // (condition, if nonzero, if zero); the condition may instead be bool
  kClip,         // (x, low, high)
  kMultiplyAdd,  // a * b + c
};

constexpr int operand_count(ElementOp op) {
  return op < ElementOp::kAdd ? 1 : op < ElementOp::kSelect ? 2 : 3;
}
constexpr bool is_test(ElementOp op) {
  return (op >= ElementOp::kLogicalNot && op <= ElementOp::kIsFinite) ||
         (op >= ElementOp::kEqual && op <= ElementOp::kLogicalXor);
}
std::string to_string(ElementOp op);

namespace spec {

// Inputs have one dtype and any strides, and broadcast to the output's shape. The output has their
// dtype; that of a test is bool if `gives_bool`. It may have any strides without overlap.
struct Map {
  static constexpr std::string_view kName = "map";
  ElementOp op;
  bool gives_bool = false;
  GLUEBALL_FIELDS(Map, op, gives_bool);
};

// Several `Map`s on float32 in one pass over memory. Values are numbered: first the inputs, which
// broadcast to the outputs' shape, then the result of each instruction. Outputs share one layout.
struct FusedMap {
  static constexpr std::string_view kName = "fused_map";
  struct Instruction {
    ElementOp op;
    SmallVector<int32_t, 3> operands;
    GLUEBALL_FIELDS(Instruction, op, operands);
  };
  std::vector<Instruction> instructions;
  SmallVector<int32_t, 2> results;  // the value of each output
  GLUEBALL_FIELDS(FusedMap, instructions, results);
};

// Converts between any two dtypes and strides. The input broadcasts to the output's shape, and the
// output may have any strides without overlap.
struct Copy {
  static constexpr std::string_view kName = "copy";
  bool operator==(const Copy&) const = default;
};

}  // namespace spec
}  // namespace glueball
