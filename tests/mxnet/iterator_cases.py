"""Iterators, loaders and transforms, on files that the case writes: every batch of three epochs."""

import io
import tempfile
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from PIL import Image

import mxnet as mx
from mxnet import gluon, nd
from outcomes import Comparison, draw, plain, spell

COUNT = 7
BATCH_SIZES = (1, 3, 7)


def epochs(iterator):
    described = [tuple(each) for each in iterator.provide_data + iterator.provide_label]
    seen = []
    for _ in range(3):
        seen.append([plain([batch.data, batch.label, int(batch.pad)]) for batch in iterator])
        iterator.reset()
    return described, seen


def in_a_folder(function, **settings):
    with tempfile.TemporaryDirectory() as folder:
        return epochs(function(Path(folder), **settings))


def arrays(folder, form="numpy", **settings):
    data, labels = draw((COUNT, 2)).astype("float32"), np.arange(COUNT)
    if form == "named":
        data = {"b": data, "a": -data}
    elif form != "numpy":
        data = nd.array(data).tostype(form)
    return mx.io.NDArrayIter(data, labels, **settings)


def resized(folder, size, **settings):
    return mx.io.ResizeIter(arrays(folder, **settings), size)


def prefetched(folder, **settings):
    return mx.io.PrefetchingIter(arrays(folder, **settings))


def csv(folder, **settings):
    np.savetxt(folder / "data", np.round(100 * draw((COUNT, 4))), "%d", ",")
    np.savetxt(folder / "label", np.arange(COUNT), "%d")
    paths = {"data_csv": str(folder / "data"), "label_csv": str(folder / "label")}
    return mx.io.CSVIter(data_shape=(2, 2), **paths, **settings)


def libsvm(folder, **settings):
    lines = (f"{i} {i % 3}:{x:.3f} {3 + i % 2}:1\n" for i, x in enumerate(draw((COUNT,))))
    (folder / "data").write_text("".join(lines))
    return mx.io.LibSVMIter(data_libsvm=str(folder / "data"), data_shape=(5,), **settings)


def mnist(folder, **settings):
    digits = np.stack([picture(i, (28, 28)) for i in range(COUNT)])
    for name, values in (("image", digits), ("label", np.arange(COUNT, dtype="uint8"))):
        header = np.array([0x800 + values.ndim, *values.shape], ">i4")
        (folder / name).write_bytes(header.tobytes() + values.tobytes())
    paths = {name: str(folder / name) for name in ("image", "label")}
    return mx.io.MNISTIter(**paths, shuffle=False, **settings)


def picture(number, shape=(10, 12, 3)):
    return (127 * (1 + draw(shape, number))).astype("uint8")


def write_records(folder):
    paths = {"path_imgidx": str(folder / "a.idx"), "path_imgrec": str(folder / "a.rec")}
    records = mx.recordio.MXIndexedRecordIO(*paths.values(), "w")
    for i in range(COUNT):
        encoded = io.BytesIO()
        Image.fromarray(picture(i)).save(encoded, "PNG")
        records.write_idx(i, mx.recordio.pack((0, i, i, 0), encoded.getvalue()))
    records.close()
    return paths


def image_records(folder, **settings):
    path = write_records(folder)["path_imgrec"]
    return mx.io.ImageRecordIter(path_imgrec=path, data_shape=(3, 6, 8), **settings)


def images(folder, **settings):
    return mx.image.ImageIter(data_shape=(3, 6, 8), **write_records(folder), **settings)


def loaded(**settings):
    dataset = gluon.data.ArrayDataset(draw((COUNT, 2)), list(range(COUNT)))
    loader = gluon.data.DataLoader(dataset, **settings)
    return [(len(loader), list(loader)) for _ in range(3)]


def transformed(name, arguments):
    transforms = gluon.data.vision.transforms
    image = nd.array(picture(0), dtype="uint8")
    if name in ("Normalize", "Rotate"):
        image = transforms.ToTensor()(image)
    elif name == "Resize":  # the two round uint8 pixels differently
        image = image.astype("float32")
    return getattr(transforms, name)(*arguments)(image)


def iterators():
    for size, ending in product(BATCH_SIZES, ("pad", "discard", "roll_over")):
        yield images, {"batch_size": size, "last_batch_handle": ending}
        for form in ("numpy", "default", "named"):
            yield arrays, {"batch_size": size, "last_batch_handle": ending, "form": form}
    for size in BATCH_SIZES:
        yield arrays, {"batch_size": size, "last_batch_handle": "discard", "form": "csr"}
        yield arrays, {"batch_size": size, "shuffle": True}
        yield resized, {"batch_size": size, "size": 4}
        yield from ((each, {"batch_size": size}) for each in (prefetched, csv, libsvm, mnist))
    yield from ((csv, {"batch_size": 3, "dtype": dtype}) for dtype in ("int32", "int64"))
    yield mnist, {"batch_size": 2, "flat": True}
    for function, part in product((libsvm, mnist, image_records, images), (0, 1)):
        yield function, {"batch_size": 1, "num_parts": 2, "part_index": part}
    for settings in (
        {},
        {"mean_r": 120, "mean_g": 110, "mean_b": 100, "std_r": 50, "std_g": 60, "std_b": 70},
        {"scale": 0.01, "mirror": True},
        {"pad": 2, "fill_value": 9},
        {"dtype": "uint8"},
    ):
        # After a padded batch, MXNet's `pad` depends on which buffer a thread takes next.
        yield image_records, {"batch_size": COUNT, **settings}


def cases():
    for function, settings in iterators():
        run = partial(in_a_folder, function, **settings)
        yield Comparison("iterator", spell(function.__name__, **settings), run)
    for size, ending in product(BATCH_SIZES, ("keep", "discard", "rollover")):
        for is_shuffled in (False, True):
            settings = {"batch_size": size, "last_batch": ending, "shuffle": is_shuffled}
            yield Comparison(
                "iterator", spell("DataLoader", **settings), partial(loaded, **settings)
            )
    for name, *arguments in (
        ("ToTensor",),
        ("Cast", "float16"),
        ("Normalize", (0.4, 0.5, 0.6), 0.2),
        ("CenterCrop", (5, 4)),
        ("CropResize", 1, 2, 5, 4),
        ("Resize", (7, 5)),
        ("Resize", 15, True),
        ("Rotate", 30),
    ):
        run = partial(transformed, name, arguments)
        yield Comparison("transform", spell(name, *arguments), run, 1e-4)
