"""The rules for float16. Changes to these lists count from the next `init` or conversion."""

from . import table

FP16_FUNCS = table.with_rule("narrow")
FP16_FP32_FUNCS = table.neutral()
FP32_FUNCS = table.float32()
CONDITIONAL_FP32_FUNCS = table.conditions()
WIDEST_TYPE_CASTS = table.widest()
LOSS_OUTPUT_FUNCTIONS = table.with_rule("loss")
