"""Runs every `check_` function of some modules, on each rank: `worker FOLDER MODULE...`."""

import importlib
import os
import sys


def checks_in(module):
    functions = vars(importlib.import_module(f"distributed.{module}"))
    return {name: function for name, function in functions.items() if name.startswith("check_")}


if __name__ == "__main__":
    import mxnet as mx

    os.chdir(sys.argv[1])
    store = mx.kv.create("dist_sync")
    for module in sys.argv[2:]:
        for name, check in checks_in(module).items():
            check(store.rank, store.num_workers)
            store._barrier()
            if store.rank == 0:
                print(f"passed {name}.", flush=True)
