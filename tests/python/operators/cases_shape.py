import numpy as np

from operators.case import Case, op

CASES = [
    Case(op("tile", reps=(2, 3)), lambda x: np.tile(x, (2, 3)), (2, 4)),
    Case(op("np.trace"), np.trace, (3, 3)),
]
