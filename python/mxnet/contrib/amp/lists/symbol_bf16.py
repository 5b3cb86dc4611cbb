"""The rules for bfloat16. Changes to these lists count from the next `init` or conversion."""

from . import table

BF16_FUNCS = table.with_rule("narrow")
BF16_FP32_FUNCS = table.neutral()
FP32_FUNCS = table.float32()
CONDITIONAL_FP32_FUNCS = table.conditions()
WIDEST_TYPE_CASTS = table.widest()
LOSS_OUTPUT_FUNCTIONS = table.with_rule("loss")
BF16_USE_FP32_PARAMS = table.float32_parameters()
