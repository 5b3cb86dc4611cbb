# MXNet's cpp-package and its examples, with op.h generated from our library.

prepare() {
  [[ ! -f cpp/complete ]] || return 0
  rm -rf cpp
  cp -r mxnet/cpp-package cpp
  (cd cpp/scripts && "$python" OpWrapperGenerator.py "$ours/libmxnet.so")
  # The inference example includes OpenCV, and uses nothing of it.
  mkdir cpp/include/opencv2
  touch cpp/include/opencv2/opencv.hpp
  # One epoch is enough.
  sed -i 's/max_epoch = 10;/max_epoch = 1;/' cpp/example/mlp_cpu.cpp
  local example
  for example in mlp_cpu lenet_with_mxdataiter inference/imagenet_inference; do
    c++ -std=c++14 -O0 -w -DMXNET_USE_CPU=1 -Icpp/include -I"$theirs/include" "cpp/example/$example.cpp" \
      -L"$theirs" -lmxnet -pthread -o "cpp/$(basename $example)"
  done
  touch cpp/complete
}

cpp_resnet=(cpp/imagenet_inference --symbol_file data/resnet50-symbol.json --benchmark --batch_size 1
  --params_file data/resnet50-0000.params --num_inference_batches 10)

check() {
  at_least "the MLP's accuracy" 0.3 'Accuracy: ([0-9.]+)' cpp/mlp_cpu
  at_least "LeNet's accuracy" 0.4 'Val-Accuracy=([0-9.]+)' cpp/lenet_with_mxdataiter 1
  at_least "ResNet-50 runs" 1 'throughput: ([0-9.]+)' "${cpp_resnet[@]}"
}

speed() {
  compare "training an MLP" ' ([0-9.e+]+) samples' cpp/mlp_cpu
  compare "training LeNet" ' ([0-9.e+]+) samples' cpp/lenet_with_mxdataiter 1
  compare "ResNet-50" 'throughput: ([0-9.]+)' "${cpp_resnet[@]}"
}
