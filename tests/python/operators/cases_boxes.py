import itertools

import numpy as np

from operators.case import Case, Input, Refused, constant, integers, op, uniform

VARIANCES = np.array([0.1, 0.1, 0.2, 0.2])


def draw_boxes(rng, shape):
    low = rng.uniform(0, 0.5, (*shape, 2))
    return np.concatenate([low, low + rng.uniform(0.2, 0.6, (*shape, 2))], -1)


def boxes(*shape):
    return Input(lambda rng: draw_boxes(rng, shape), differentiable=False)


def centers(box):
    return np.concatenate([(box[..., :2] + box[..., 2:]) / 2, box[..., 2:] - box[..., :2]], -1)


def corners(box):
    return np.concatenate([box[..., :2] - box[..., 2:] / 2, box[..., :2] + box[..., 2:] / 2], -1)


def iou(a, b):
    common = np.maximum(np.minimum(a[..., 2:], b[..., 2:]) - np.maximum(a[..., :2], b[..., :2]), 0)
    areas = centers(a)[..., 2:].prod(-1) + centers(b)[..., 2:].prod(-1)
    return common.prod(-1) / (areas - common.prod(-1))


def encode(anchor, box):
    a, b = centers(anchor), centers(box)
    return np.concatenate([(b - a)[..., :2] / a[..., 2:], np.log(b[..., 2:] / a[..., 2:])], -1)


def decode(anchor, offsets):
    a = centers(anchor)
    center = a[..., :2] + offsets[..., :2] * a[..., 2:]
    return corners(np.concatenate([center, np.exp(offsets[..., 2:]) * a[..., 2:]], -1))


def survivors(boxes, classes, threshold):
    kept = []
    for i, box in enumerate(boxes):
        if all(classes[j] != classes[i] or iou(boxes[j], box) <= threshold for j in kept):
            kept.append(i)
    return kept


def detections(*shape):
    """Rows of class, score and corners."""

    def draw(rng):
        heads = [rng.integers(0, 3, (*shape, 1)), rng.uniform(-0.2, 1, (*shape, 1))]
        return np.concatenate([*heads, draw_boxes(rng, shape)], -1)

    return Input(draw)


def nms(threshold=0.5, by_class=False, topk=None, background=None, read=np.array, write=np.array):
    def reference(data):
        result = np.full_like(data, -1)
        for image in np.ndindex(data.shape[:-2]):
            rows = np.array(sorted(data[image], key=lambda row: -row[1]))
            rows = rows[(rows[:, 1] > 0) & (rows[:, 0] != background)][:topk]
            rows = rows[survivors(read(rows[:, 2:]), by_class * rows[:, 0], threshold)]
            result[image][: len(rows)] = np.hstack([rows[:, :2], write(rows[:, 2:])])
        return result

    return reference


def match(scores, threshold, limit=None):
    rows, columns = np.full(scores.shape[0], -1.0), np.full(scores.shape[1], -1.0)
    for i, j in sorted(np.ndindex(scores.shape), key=lambda pair: -scores[pair]):
        if rows[i] < 0 and columns[j] < 0 and scores[i, j] > threshold and sum(rows >= 0) != limit:
            rows[i], columns[j] = j, i
    return rows, columns


def for_each_image(function):
    return lambda *batches: [np.array(part) for part in zip(*map(function, *batches))]


def box_encode(samples, matches, anchors, refs, means, stds):
    mask = np.repeat(samples[..., None] > 0.5, 4, -1) * 1.0
    targets = np.take_along_axis(refs, matches.astype(int)[..., None], 1)
    return mask * (encode(anchors, targets) - means) / stds, mask


def priors(x):
    """For sizes (0.5, 0.25) and ratios (1, 4), on a map of 2 by 3."""
    shapes = [(0.5, 0.5), (0.25, 0.25), (1, 0.25)]
    places = itertools.product([0.25, 0.75], [1 / 6, 0.5, 5 / 6], shapes)
    return corners(np.array([[(x, y, w * 2 / 3, h) for y, x, (w, h) in places]]))


def draw_labels(rng):
    labels = np.concatenate([rng.integers(0, 2, (3, 4, 1)), draw_boxes(rng, (3, 4))], -1)
    labels[1, 2:] = labels[2] = -1
    return labels


def multibox_target(ratio=None):
    def targets(anchors, label, logits):
        offsets, mask = np.zeros((2, len(anchors), 4))
        classes = np.full(len(anchors), -1.0)
        if len(label := label[label[:, 0] >= 0]):
            overlaps = iou(anchors[:, None], label[None, :, 1:])
            partner = match(overlaps, 1e-6)[0].astype(int)
            positive = (partner >= 0) | (overlaps.max(1) > 0.5)
            truth = label[np.where(partner >= 0, partner, overlaps.argmax(1))][positive]
            offsets[positive] = encode(anchors[positive], truth[:, 1:]) / VARIANCES
            mask[positive], classes[positive] = 1, truth[:, 0] + 1
            hardest = np.argsort(np.exp(logits[0]) / np.exp(logits).sum(0))
            classes[hardest[~positive[hardest]][: ratio and int(ratio * positive.sum())]] = 0
        return offsets.ravel(), mask.ravel(), classes

    return lambda anchors, *rest: for_each_image(lambda *x: targets(anchors[0], *x))(*rest)


def multibox_detection(probabilities, offsets, anchors):
    result = np.full((len(offsets), anchors.shape[1], 6), -1.0)
    for out, chances, moves in zip(result, probabilities[:, 1:], offsets):
        found = decode(anchors[0], moves.reshape(-1, 4) * VARIANCES).clip(0, 1)
        rows = np.column_stack([chances.argmax(0), chances.max(0), found])
        rows = np.array(sorted(rows[rows[:, 1] >= 0.6], key=lambda row: -row[1]))
        kept = survivors(rows[:, 2:], rows[:, 0], 0.3)
        rows[~np.isin(range(len(rows)), kept), 0] = -1
        out[: len(rows)] = rows
    return result


PROPOSAL = {"scales": (1, 2), "ratios": (0.5, 2), "feature_stride": 8, "rpn_min_size": 6}
PROPOSAL |= {"rpn_pre_nms_top_n": 30, "rpn_post_nms_top_n": 20, "threshold": 0.4}


def proposals(move):
    def reference(scores, offsets, info):
        """Boxes here end one pixel after their last."""
        shapes = [(11, 6), (22, 12), (6, 12), (12, 24)]
        places = list(itertools.product(range(4), range(5), range(4)))
        results = []
        for image, (height, width, scale) in enumerate(info):
            rows = []
            for y, x, kind in places:
                anchor = corners(np.array([8 * x + 4, 8 * y + 4, *shapes[kind]]))
                box = move(anchor, offsets[image, 4 * kind : 4 * kind + 4, y, x])
                box = box.clip([0, 0, 1, 1], [width - 1, height - 1, width, height])
                score = scores[image, 4 + kind, y, x] if y < height // 8 and x < width // 8 else -1
                if centers(box)[2:].min() < 6 * scale:
                    score, box = -1, box + np.array([-3, -3, 3, 3]) * scale
                rows.append([score, image, *box])
            rows = np.array(sorted(rows, key=lambda row: -row[0])[:30])
            results.append(rows[np.resize(survivors(rows[:, 2:], rows[:, 1], 0.4)[:20], 20)])
        results = np.concatenate(results)
        return results[:, 1:] - [0, 0, 0, 1, 1], results[:, :1]

    return reference


def proposal_inputs(*info):
    scores, offsets = uniform((len(info), 8, 4, 5), 0, 1), uniform((len(info), 16, 4, 5), -0.3, 0.3)
    return constant(scores), constant(offsets), constant(list(info))


LABELS = Input(draw_labels, differentiable=False)

CASES = [
    Case(op("contrib.box_nms"), nms(), detections(30)),
    Case(
        op("contrib.box_nms", 0.3, topk=12, id_index=0, background_id=1),
        nms(0.3, True, 12, 1),
        constant(detections(2, 2, 30)),
    ),
    Case(
        op("contrib.box_nms", 0.3, id_index=0, force_suppress=True, out_format="center"),
        nms(0.3, write=centers),
        detections(2, 20),
    ),
    Case(
        op("contrib.box_nms", in_format="center", out_format="center"),
        nms(read=corners),
        detections(20),
    ),
    Refused(op("contrib.box_nms"), (3, 5), match="within rows of 5 numbers"),
    Case(op("contrib.box_iou"), lambda a, b: iou(a[:, :, None], b), boxes(2, 3), boxes(5)),
    Case(
        op("contrib.box_iou", "center"),
        lambda a, b: iou(corners(a)[:, None], corners(b)),
        boxes(3),
        boxes(5),
    ),
    Refused(op("contrib.box_iou"), (3, 4), (3, 5), match="4 coordinates"),
    Case(
        op("contrib.bipartite_matching", threshold=1),
        for_each_image(lambda x: match(x, 1)),
        integers((3, 6, 5), 0, 4),
    ),
    Case(
        op("contrib.bipartite_matching", True, 0.5, 2),
        lambda x: match(-x, -0.5, 2),
        constant((4, 6)),
    ),
    Case(
        op("contrib.box_encode"),
        box_encode,
        integers((2, 5), -1, 2),
        integers((2, 5), 0, 3),
        boxes(2, 5),
        boxes(2, 3),
        constant((4,)),
        constant(list(VARIANCES)),
    ),
    Case(
        op("contrib.box_decode", *VARIANCES),
        lambda x, a: decode(corners(a), x * VARIANCES),
        constant((2, 5, 4)),
        boxes(1, 5),
    ),
    Case(
        op("contrib.box_decode", clip=0.5, format="corner"),
        lambda x, a: decode(a, np.minimum(x, [9, 9, 0.5, 0.5])),
        constant((2, 5, 4)),
        boxes(1, 5),
    ),
    Refused(op("contrib.box_decode"), (2, 5, 4), (1, 4, 4), match=r"anchors .* \(1, 5, 4\)"),
    Case(op("contrib.MultiBoxPrior", (0.5, 0.25), (1, 4)), priors, constant((1, 1, 2, 3))),
    Case(
        op("contrib.MultiBoxPrior", (0.5, 0.25), (1, 4), True, (0.5, 1 / 3)),
        lambda x: priors(x).clip(0, 1),
        constant((1, 1, 2, 3)),
    ),
    Case(
        op("contrib.MultiBoxTarget"), multibox_target(), boxes(1, 60), LABELS, constant((3, 3, 60))
    ),
    Case(
        op("contrib.MultiBoxTarget", negative_mining_ratio=0.7),
        multibox_target(0.7),
        boxes(1, 60),
        LABELS,
        constant((3, 3, 60)),
    ),
    Case(
        op("contrib.MultiBoxDetection", threshold=0.6, nms_threshold=0.3),
        multibox_detection,
        constant(uniform((2, 3, 20), 0, 1)),
        constant((2, 80)),
        boxes(1, 20),
    ),
    Refused(op("contrib.MultiBoxDetection"), (2, 3, 5), (2, 19), (1, 5, 4), match="loc_pred"),
    Case(
        op("contrib.Proposal", **PROPOSAL, iou_loss=True),
        lambda *x: proposals(np.add)(*x)[0],
        *proposal_inputs([32, 40, 1]),
    ),
    Case(
        op("contrib.MultiProposal", **PROPOSAL, output_score=True),
        proposals(decode),
        *proposal_inputs([32, 40, 1], [27, 33, 1.2]),
    ),
]
