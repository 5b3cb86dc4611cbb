import numpy as np

from operators.case import Case, Refused, constant, op


def fft(x):
    spectrum = np.fft.fft(x)
    return np.stack([spectrum.real, spectrum.imag], -1).reshape(*x.shape[:-1], -1)


def ifft(x):
    return np.fft.ifft(x[..., ::2] + 1j * x[..., 1::2], norm="forward").real


def sketch(x, h, s):
    return (x * s) @ np.eye(4)[h.ravel().astype(int)]


CASES = [
    Case(op("contrib.fft"), fft, (2, 5), second_order=True),
    Case(op("contrib.fft"), fft, (2, 1, 2, 66), gradient=False, tolerance=1e-4),
    Case(op("contrib.fft"), fft, (1, 67 * 70), gradient=False, tolerance=1e-3),
    Case(op("contrib.ifft"), ifft, (2, 6)),
    Case(op("contrib.ifft"), ifft, (1, 144), tolerance=1e-4),
    Refused(op("contrib.ifft"), (2, 5), match="pairs"),
    Case(
        op("contrib.count_sketch", out_dim=4),
        sketch,
        (2, 3),
        constant([[3, 0, 3]]),
        constant([[1, -1, -1]]),
    ),
    Refused(op("contrib.count_sketch", out_dim=4), (2, 3), (1, 2), (1, 3), match="3 positions"),
]
