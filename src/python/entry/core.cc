// The extension `mxnet._core`, whose code is in libmxnet.so beside it.
extern "C" {

void* glueball_python_module();

[[gnu::visibility("default")]] void* PyInit__core() { return glueball_python_module(); }
}
