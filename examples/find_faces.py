"""Find the faces in a photograph with the first two networks of MTCNN, and draw their boxes.

det1 scores every 12 x 12 window of the photograph at many scales. det2 takes a closer look at the
best windows. Both also say how to move a window's edges to fit the face.
"""

import argparse
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

import mxnet as mx
from mxnet import gluon, nd

WINDOW, STRIDE, CLOSE_UP = 12, 2, 24  # in pixels


def load(models: Path, name: str, shifts: str, logits: str) -> gluon.SymbolBlock:
    """A network that gives the shifts of the four edges, and the probability of a face."""
    graph = next(models.rglob(f"{name}-symbol.json"), None)
    if graph is None:
        raise SystemExit(f"There is no {name}-symbol.json in {models} or below it")
    layers = mx.sym.load(str(graph)).get_internals()
    scores = layers[f"{logits}_output"].softmax(axis=1).slice_axis(axis=1, begin=1, end=2)
    net = gluon.SymbolBlock([layers[f"{shifts}_output"], scores], mx.sym.var("data"))
    net.collect_params().load(str(graph.with_name(f"{name}-0001.params")))
    return net


def as_batch(images: list[Image.Image]) -> nd.NDArray:
    blue_green_red = np.stack([np.asarray(image)[:, :, ::-1] for image in images])
    return (nd.array(blue_green_red).transpose((0, 3, 1, 2)) - 127.5) / 128


def best_boxes(
    boxes: np.ndarray, shifts: np.ndarray, scores: np.ndarray, most_overlap: float
) -> np.ndarray:
    """Rows of a score and a shifted box, without those that overlap a better one."""
    if len(boxes) == 0:
        return np.empty((0, 5))
    sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    rows = nd.array(np.column_stack([scores, boxes + shifts * sides]))
    kept = nd.contrib.box_nms(rows, most_overlap, coord_start=1, score_index=0).asnumpy()
    return kept[kept[:, 0] > 0]


def propose(det1: gluon.Block, photo: Image.Image, smallest_face: int) -> np.ndarray:
    """Squares that may hold a face, as left, top, right and bottom."""
    found, scale = [np.empty((0, 5))], WINDOW / smallest_face
    while min(photo.size) * scale >= WINDOW:
        scaled = photo.resize((round(photo.width * scale), round(photo.height * scale)))
        shifts, scores = (output[0].asnumpy() for output in det1(as_batch([scaled])))
        ys, xs = np.nonzero(scores[0] > 0.6)
        corners = STRIDE * np.column_stack([xs, ys])
        windows = np.hstack([corners, corners + WINDOW]) / scale
        found.append(best_boxes(windows, shifts[:, ys, xs].T, scores[0, ys, xs], most_overlap=0.5))
        scale *= 0.7
    boxes = np.vstack(found)[:, 1:]
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    radii = (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True) / 2
    return np.hstack([centres - radii, centres + radii]).round()


def refine(det2: gluon.Block, photo: Image.Image, squares: np.ndarray) -> np.ndarray:
    if len(squares) == 0:
        return np.empty((0, 5))
    close_ups = [photo.crop(tuple(square)).resize((CLOSE_UP, CLOSE_UP)) for square in squares]
    shifts, scores = (output.asnumpy() for output in det2(as_batch(close_ups)))
    is_face = scores[:, 0] > 0.95
    return best_boxes(squares[is_face], shifts[is_face], scores[is_face], most_overlap=0.2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", type=Path, help="a folder with det1 and det2 in or below it")
    parser.add_argument("photo", type=Path)
    parser.add_argument("--output", type=Path, default=Path("faces.png"))
    parser.add_argument("--smallest-face", type=int, default=40, help="in pixels")
    arguments = parser.parse_args()

    det1 = load(arguments.models, "det1", shifts="conv4_2", logits="conv4_1")
    det2 = load(arguments.models, "det2", shifts="conv5_2", logits="conv5_1")
    photo = Image.fromarray(mx.image.imread(str(arguments.photo)).asnumpy())
    faces = refine(det2, photo, propose(det1, photo, arguments.smallest_face))

    for score, *box in faces.tolist():
        ImageDraw.Draw(photo).rectangle(box, outline="lime", width=3)
        print(f"face at {[round(edge) for edge in box]}, score {score:.3f}")
    photo.save(arguments.output)
    print(f"drew {len(faces)} in {arguments.output}")


if __name__ == "__main__":
    main()
