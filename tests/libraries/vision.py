"""GluonCV's networks and a detection task, for the tests and the benchmark."""

import numpy as np
from gluoncv import model_zoo
from gluoncv.loss import SSDMultiBoxLoss
from gluoncv.model_zoo.ssd.target import SSDTargetGenerator

import mxnet as mx
from mxnet import autograd, gluon
from weights import initialize, noise

COLOURS = ("red", "green", "blue")


def _small_faster_rcnn():
    """The zoo's Faster R-CNNs are large, and fix their numbers of proposals in the hundreds."""
    base = model_zoo.resnet18_v1b(use_global_stats=True)
    features, top = gluon.nn.HybridSequential(), gluon.nn.HybridSequential()
    features.add(base.conv1, base.bn1, base.relu, base.maxpool)
    features.add(base.layer1, base.layer2, base.layer3)
    top.add(base.layer4)
    proposals = {"rpn_test_post_nms": 32, "rpn_train_post_nms": 64, "num_sample": 16}
    return model_zoo.FasterRCNN(
        features, top, COLOURS, scales=(2, 4, 8), rpn_channel=256, max_num_gt=2, **proposals
    )


def network(name, **options):
    """A network of the zoo, or "faster_rcnn_resnet18", with seeded weights."""
    if name == "faster_rcnn_resnet18":
        return initialize(_small_faster_rcnn(), gain=0.6)
    if not name.startswith("resnet"):
        options["pretrained_base"] = False
    return initialize(model_zoo.get_model(name, **options), gain=0.6 if "resnet" in name else 0.9)


def scenes(count, side):
    """Pairs of an image with two rectangles, and their corners and colours."""
    generator = np.random.RandomState(0)
    for index in range(count):
        image = (64 + 32 * noise((side, side, 3), index)).astype("uint8")
        labels = []
        for half in (0, side // 2):
            left, top = half + generator.randint(side // 8), generator.randint(side // 2)
            width, height = generator.randint(side // 4, 3 * side // 8, 2)
            colour = generator.randint(len(COLOURS))
            image[top : top + height, left : left + width, colour] = 255
            labels.append([left, top, left + width, top + height, colour])
        yield mx.nd.array(image, dtype="uint8"), np.array(labels, "float32")


class SsdTraining:
    """A small SSD, and one batch to train it on."""

    def __init__(self, batch_size):
        self.net = network("ssd_300_mobilenet0.25_custom", classes=COLOURS)
        self.net.hybridize(static_alloc=True, static_shape=True)
        images, labels = zip(*scenes(batch_size, 300))
        self.images = mx.nd.image.to_tensor(mx.nd.stack(*images))
        self.labels = mx.nd.array(labels)
        with autograd.train_mode():
            anchors = self.net(self.images)[2]
        match = SSDTargetGenerator(negative_mining_ratio=-1)
        self.targets = match(anchors, None, self.labels[:, :, :4], self.labels[:, :, 4:])[:2]
        self.loss = SSDMultiBoxLoss()
        settings = {"learning_rate": 0.01, "momentum": 0.9}
        self.trainer = gluon.Trainer(self.net.collect_params(), "sgd", settings)

    def step(self):
        with autograd.record():
            classes, boxes, _ = self.net(self.images)
            losses = self.loss(classes, boxes, *self.targets)[0]
        autograd.backward(losses)
        self.trainer.step(1)
        return losses[0].asnumpy().sum()
