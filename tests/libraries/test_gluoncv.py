import numpy as np
import pytest
from gluoncv.data import batchify
from gluoncv.data.dataloader import RandomTransformDataLoader
from gluoncv.data.transforms import presets
from gluoncv.model_zoo.rcnn.faster_rcnn.data_parallel import ForwardBackwardTask
from gluoncv.utils import export_block
from gluoncv.utils.metrics import VOCMApMetric

import mxnet as mx
from mxnet import autograd, gluon
from results import assert_close, assert_same_detections, to_numpy
from vision import COLOURS, SsdTraining, network, scenes
from weights import noise

OLD_NUMPY = pytest.mark.old_numpy


def imported(prefix):
    return gluon.SymbolBlock.imports(f"{prefix}-symbol.json", ["data"], f"{prefix}-0000.params")


@pytest.mark.parametrize(
    ("name", "options", "size", "check"),
    [
        ("resnet18_v1b", {}, (128, 128), assert_close),
        ("resnet50_v1d", {}, (128, 128), assert_close),
        ("ssd_300_mobilenet0.25_voc", {}, (300, 300), assert_same_detections),
        ("ssd_512_resnet18_v1_voc", {}, (256, 256), assert_same_detections),
        ("yolo3_mobilenet0.25_voc", {}, (224, 224), assert_same_detections),
        pytest.param(
            "faster_rcnn_resnet18", {}, (128, 160), assert_same_detections, marks=OLD_NUMPY
        ),
        ("center_net_resnet18_v1b_dcnv2_voc", {}, (128, 128), assert_same_detections),
        ("fcn_resnet50_voc", {"crop_size": 96}, (96, 96), assert_close),
        ("simple_pose_resnet18_v1b", {}, (128, 96), assert_close),
        ("mobile_pose_mobilenetv3_small", {}, (128, 96), assert_close),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_eager_hybridized_and_exported_agree(name, options, size, check, tmp_path, as_on_mxnet):
    net, image = network(name, **options), mx.nd.array(noise((1, 3, *size)))
    eager = to_numpy(net(image))
    net.hybridize()
    check(to_numpy(net(image)), eager)
    net.export(str(tmp_path / "net"))
    check(to_numpy(imported(tmp_path / "net")(image)), eager)
    as_on_mxnet(eager, check)


@pytest.mark.parametrize("name", ["ssd_300_mobilenet0.25_voc", "yolo3_mobilenet0.25_voc"])
def test_export_block_adds_the_preprocessing(name, tmp_path, monkeypatch):
    # export_block removes this operator from the module, and never puts it back.
    monkeypatch.setattr(mx.sym.contrib, "box_encode", mx.sym.contrib.box_encode)
    net, (image, _) = network(name), next(scenes(1, 288))
    prepared, _ = presets.ssd.transform_test(image, short=288)
    eager = to_numpy(net(prepared))
    export_block(str(tmp_path / "net"), net, data_shape=image.shape)
    pixels = image.expand_dims(0).astype("float32")
    assert_same_detections(to_numpy(imported(tmp_path / "net")(pixels)), eager)


def test_ssd_overfits_one_batch(as_on_mxnet):
    training = SsdTraining(batch_size=2)
    losses = np.array([training.step() for _ in range(120)])
    assert losses[-1] < losses[0] / 100
    metric, labels = VOCMApMetric(), training.labels
    training.net.hybridize()  # since the graph that it has was traced for training
    classes, scores, boxes = training.net(training.images)
    metric.update(boxes, classes, scores, labels[:, :, :4], labels[:, :, 4:])
    assert metric.get()[1] == pytest.approx(1)
    as_on_mxnet([losses[:1]], tolerance=1e-3)  # later ones magnify MXNet's rounding


def test_ssd_augmentation_gives_targets():
    anchors = mx.nd.array([[[x, y, 32, 32] for x in range(8, 96, 16) for y in range(8, 96, 16)]])
    transform = presets.ssd.SSDDefaultTrainTransform(96, 96, anchors)
    dataset = gluon.data.SimpleDataset(list(scenes(24, 128))).transform(transform)
    stack = batchify.Tuple([batchify.Stack()] * 3)
    for images, classes, boxes in gluon.data.DataLoader(dataset, 8, batchify_fn=stack):
        assert (images.shape, boxes.shape) == ((8, 3, 96, 96), (8, 36, 4))
        assert (classes.max(axis=1).asnumpy() > 0).all()


def test_yolo_trains_on_batches_of_changing_sizes_from_workers():
    net = network("yolo3_mobilenet0.25_custom", classes=COLOURS)
    transforms = [presets.yolo.YOLO3DefaultTrainTransform(side, side, net) for side in (64, 96)]
    stack = batchify.Tuple([batchify.Stack()] * 6 + [batchify.Pad(pad_val=-1)])
    dataset = gluon.data.SimpleDataset(list(scenes(96, 96)))
    loader = RandomTransformDataLoader(
        transforms, dataset, batch_size=4, batchify_fn=stack, num_workers=2
    )
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam")
    losses, sides = [], set()
    for batch in loader:
        images, *targets, boxes = (array.as_in_context(mx.cpu()) for array in batch)
        with autograd.record():
            loss = sum(net(images, boxes, *targets))
        loss.backward()
        trainer.step(4)
        losses.append(loss.mean().asscalar())
        sides.add(images.shape[-1])
    assert sides == {64, 96}
    assert np.mean(losses[-6:]) < losses[0] / 2


@OLD_NUMPY
def test_faster_rcnn_trains(as_on_mxnet):
    net = network("faster_rcnn_resnet18")
    transform = presets.rcnn.FasterRCNNDefaultTrainTransform(128, 128, net, flip_p=0)
    batch = batchify.FasterRCNNTrainBatchify(net)([transform(*next(scenes(1, 128)))])
    # Some parts come as a tuple of shards, and some in shared memory.
    batch = [(b[0] if isinstance(b, tuple) else b).as_in_context(mx.cpu()) for b in batch]
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 1e-4})
    losses = gluon.loss.SigmoidBCELoss(), gluon.loss.HuberLoss(1 / 9)
    losses += gluon.loss.SoftmaxCELoss(), gluon.loss.HuberLoss()
    task = ForwardBackwardTask(net, trainer, *losses, mix_ratio=1, amp_enabled=False)
    history = []
    for _ in range(8):
        history.append(np.concatenate(to_numpy(task.forward_backward(batch)[:4])))
        trainer.step(1)
    assert history[-1].sum() < history[0].sum() / 2
    as_on_mxnet([history[0][:2]])  # the other two losses depend on which proposals are drawn
