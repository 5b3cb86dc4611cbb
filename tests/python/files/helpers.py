import os
import traceback
import warnings

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 9\n"


def exit_code_of(work):
    """Runs `work` in a forked child: 0 if it returns, 1 if it raises, or minus a fatal signal."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # the engine's threads allow a fork
        child = os.fork()
    if child == 0:
        try:
            work()
            os._exit(0)
        except BaseException:
            traceback.print_exc()
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def mutated(contents, rng, alphabet=bytes(range(256))):
    """A copy with up to three small changes: bytes replaced, added, dropped, repeated or cut."""
    result = bytearray(contents)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(result) + 1)
        end = start + rng.choice([0, 1, 1, 1, 2, 4, 8, len(result)])
        others = bytes(rng.choices(alphabet, k=min(end - start, 8) or 1))
        result[start:end] = rng.choice([others, others, b"", result[start:end] * 2])
    return bytes(result)
