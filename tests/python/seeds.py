"""What the environment says of the suite's random data.

`GLUEBALL_TEST_SEED=7 ./dev test` draws other data everywhere, so every test takes its seeds from
`SEED`. `GLUEBALL_TEST_CASES=5000` lengthens the property tests.
"""

import os

SEED = int(os.environ.get("GLUEBALL_TEST_SEED", "0"))


def case_count(usual):
    return int(os.environ.get("GLUEBALL_TEST_CASES", usual))
