# MXNet 1.9.1's own Python package.

prepare() { :; }

check() {
  at_least "the MLP's accuracy" 0.75 'accuracy ([0-9.]+)' environment/bin/python "$here/client.py" train
  at_least "ResNet-50 runs" 1 'rate ([0-9.]+)' environment/bin/python "$here/client.py" infer
  PYTHONPATH=$root/tests/upstream at_least "core tests that pass, of 725" 650 'Core files: ([0-9]+)' \
    environment/bin/python "$root/tests/upstream/score.py" --work upstream mxnet operator numpy_op gluon \
    ndarray higher_order_grad gluon_rnn random symbol optimizer module loss numpy_ndarray autograd \
    infer_shape metric
}

speed() {
  compare "training an MLP" 'rate ([0-9.]+)' environment/bin/python "$here/client.py" train
  compare "ResNet-50" 'rate ([0-9.]+)' environment/bin/python "$here/client.py" infer
}
