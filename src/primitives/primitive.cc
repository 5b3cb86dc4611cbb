#include "primitives/primitive.h"

#include <bit>

#include "autograd/tape.h"
#include "core/accelerator.h"
#include "core/buffer.h"
#include "core/check.h"
#include "core/launch.h"
#include "core/locks.h"
#include "core/profiler.h"
#include "core/specs/on_host.h"
#include "primitives/copies.h"
#include "trace/trace.h"

namespace glueball {
namespace {

// As in MXNet, all kinds of host memory mix freely, and results go with the first input.
Device common_device(Arrays inputs) {
  const Device first = inputs[0].device();
  for (const Array& input : inputs.subspan(1)) {
    const Device device = input.device();
    require(device == first || (device.is_host() && first.is_host()),
            "expected all inputs on one device, got {} and {}", first, device);
  }
  return first.is_host() ? Device{DeviceKind::kCpu, first.id} : first;
}

Array apply_view(const Primitive& primitive, const Array& input, bool is_abstract) {
  View view = primitive.view(input.layout());
  if (!is_abstract) return detail::view_of(input, std::move(view));
  Array output = Array::abstract(std::move(view.layout), input.device());
  output.annotations().is_parameter = input.annotations().is_parameter;
  return output;
}

// Weights change on every step of training, so packed copies would only take up memory.
bool keeps_packed(Modes mode) { return !mode.recording && !mode.training; }

// A primitive with its own rules, but the CPU's kernel.
class HostedPrimitive final : public Primitive {
 public:
  explicit HostedPrimitive(const Primitive& primitive)
      : primitive_(primitive.clone()), spec_{primitive_->number(), primitive_->spec()} {}

  int number() const override { return spec_number<spec::OnHost>(); }
  const void* spec() const override { return &spec_; }
  std::string_view name() const override { return primitive_->name(); }
  std::string describe() const override { return primitive_->describe() + " on the CPU"; }
  std::unique_ptr<Primitive> clone() const override {
    return std::make_unique<HostedPrimitive>(*primitive_);
  }
  bool equals(const Primitive& other) const override {
    return other.number() == number() &&
           primitive_->equals(*static_cast<const HostedPrimitive&>(other).primitive_);
  }
  void show_settings(SettingsReader& reader) const override { primitive_->show_settings(reader); }

  bool is_view() const override { return false; }
  View view(const Layout& input) const override { return primitive_->view(input); }
  void infer(Arrays inputs, Layouts& outputs) const override { primitive_->infer(inputs, outputs); }

  bool is_differentiable() const override { return primitive_->is_differentiable(); }
  Saves saves() const override { return primitive_->saves(); }
  void differentiate(Backward& backward) const override { primitive_->differentiate(backward); }
  bool has_decomposition() const override { return false; }
  ArrayList decompose(Arrays inputs) const override { return primitive_->decompose(inputs); }

 private:
  std::unique_ptr<Primitive> primitive_;
  spec::OnHost spec_;
};

[[gnu::noinline]] ArrayList apply_without_kernel(const Primitive& primitive, Arrays inputs,
                                                 const Layouts& layouts, Device device) {
  const auto is_narrow = [](const Array& input) { return is_half(input.dtype()); };
  ArrayList outputs;
  if (std::any_of(inputs.begin(), inputs.end(), is_narrow)) {
    ArrayList widened;
    for (const Array& input : inputs) {
      widened.push_back(is_narrow(input) ? cast(input, DType::kFloat32) : input);
    }
    outputs = apply_primitive(primitive, widened, device);
  } else if (primitive.has_decomposition()) {
    outputs = primitive.decompose(inputs);
  } else {
    const DType dtype = inputs.empty() ? layouts[0].dtype : inputs[0].dtype();
    if (!Launch({}, primitive.number(), primitive.spec(), inputs, layouts).is_supported()) {
      fail(ErrorKind::kType, "{} is not supported for {} on {}", primitive.describe(), dtype,
           device);
    }
    warn_once(
        text("{} has no GPU kernel for {}, so it runs on the CPU", primitive.describe(), dtype));
    outputs = apply_primitive(HostedPrimitive(primitive), inputs, device);
  }
  // Callers rely on the layouts that `infer` promised.
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (outputs[i].layout() != layouts[i]) outputs[i] = copy_as(outputs[i], layouts[i]);
  }
  return outputs;
}

class PrimitiveNode final : public TapeNode {
 public:
  explicit PrimitiveNode(const Primitive& primitive) : primitive_(primitive.clone()) {
    is_view = primitive.is_view();
  }
  void differentiate(Backward& backward, bool /*is_last_use*/) override {
    const profiler::Scope timed(profiler::kOperator,
                                [this] { return "_backward_" + primitive_->describe(); });
    primitive_->differentiate(backward);
  }

 private:
  std::unique_ptr<Primitive> primitive_;
};

class Hasher final : public SettingsReader {
 public:
  void add(uint64_t word) { hash_ = (std::rotl(hash_, 26) ^ word) * 0x9e37'79b9'7f4a'7c15; }
  uint64_t hash() const { return hash_; }

  void read_flag(bool flag) override { add(flag); }
  void read_number(Scalar number) override { add(std::hash<double>()(number.real())); }
  void read_word(std::string_view word) override { add(std::hash<std::string_view>()(word)); }
  void read_choice(size_t position, std::string_view /*names*/) override { add(position); }
  // Less the strides that equality ignores.
  void read_layout(const Layout& layout) override {
    for (int axis = 0; axis < layout.rank(); ++axis) {
      add(layout.shape[axis]);
      if (layout.shape[axis] != 1 && layout.size() != 0) add(layout.strides[axis]);
    }
  }
  void open_list() override {}
  void open_struct(std::string_view /*field_names*/) override {}
  void close() override { add(1); }

 private:
  uint64_t hash_ = 0;
};

}  // namespace

uint64_t Primitive::hash() const {
  Hasher hasher;
  hasher.add(number());
  show_settings(hasher);
  return hasher.hash();
}

bool detail::is_unobserved(Arrays inputs) {
  for (const Array& input : inputs) {
    if (!input || input.is_abstract()) return false;
  }
  // The modes come last, since they are thread-local, which costs a call in a shared library.
  return !is_tracing() && !(any_tracked(inputs) && modes().recording);
}

Array detail::view_of(const Array& input, View&& view) {
  Array output = input.view(std::move(view.layout), view.offset);
  output.annotations().is_parameter = input.annotations().is_parameter;
  return output;
}

Array detail::run_kernel(int spec_number, const void* spec, Arrays inputs, const Layouts& layouts,
                         Device device) {
  if (!inputs.empty()) device = common_device(inputs);
  bool has_parameter = false;
  for (const Array& input : inputs) has_parameter |= input.annotations().is_parameter;
  const Launch launch(device, spec_number, spec, inputs, layouts,
                      has_parameter && keeps_packed(modes()));
  if (layouts.size() != 1 || !launch.is_supported()) return {};
  Array output = Array::empty(layouts[0], device);
  void* address = const_cast<void*>(output.data());
  launch.run(&address);
  return output;
}

ArrayList apply_primitive(const Primitive& primitive, Arrays inputs, Device device) {
  Tracer* const tracer = Tracer::current();
  const Modes mode = modes();
  bool is_abstract = tracer != nullptr;
  for (const Array& input : inputs) {
    require(static_cast<bool>(input), "an input is missing");
    is_abstract |= input.is_abstract();
  }

  ArrayList outputs;
  if (primitive.is_view()) {
    outputs.push_back(apply_view(primitive, inputs[0], is_abstract));
  } else {
    if (!inputs.empty()) device = common_device(inputs);
    Layouts layouts;
    primitive.infer(inputs, layouts);
    const Launch launch(device, primitive.number(), primitive.spec(), inputs, layouts,
                        keeps_packed(mode));
    if (!launch.is_supported()) return apply_without_kernel(primitive, inputs, layouts, device);

    SmallVector<void*, 4> addresses;
    for (const Layout& layout : layouts) {
      outputs.push_back(is_abstract ? Array::abstract(layout, device)
                                    : Array::empty(layout, device));
      if (!is_abstract) addresses.push_back(outputs.back().buffer()->data());
    }
    if (!is_abstract) launch.run(addresses.data());
  }

  if (tracer != nullptr) tracer->add_node(primitive, inputs, outputs);
  if (mode.recording && primitive.is_differentiable() && any_tracked(inputs)) {
    record(make_ref<PrimitiveNode>(primitive), inputs, outputs, primitive.saves());
  }
  return outputs;
}

void Destination::narrow(const View& part) {
  data = static_cast<std::byte*>(data) + part.offset * static_cast<int64_t>(size_of(layout.dtype));
  layout = part.layout;
}

bool run_into(int spec_number, const void* spec, Arrays inputs,
              std::span<const Destination> destinations) {
  if (is_tracing()) throw NeedsValues();
  if (destinations.empty()) return true;
  Layouts layouts;
  SmallVector<void*, 4> addresses;
  for (const Destination& destination : destinations) {
    layouts.push_back(destination.layout);
    addresses.push_back(destination.data);
  }
  const Launch launch(destinations[0].array.device(), spec_number, spec, inputs, layouts);
  if (!launch.is_supported()) return false;
  const UninterruptedScope uninterrupted;
  launch.run(addresses.data());
  return true;
}

}  // namespace glueball
