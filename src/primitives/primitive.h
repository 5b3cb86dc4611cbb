// A primitive is a spec plus its rules. `apply` is the one road that all computation takes: it
// infers the outputs' layouts, runs the kernel (or adds a node, while a plan is traced), and
// records on the tape.
//
// Define the rules beside the function that applies the primitive:
//
//   template <>
//   struct Rules<spec::Softmax> {
//     static void infer(const spec::Softmax&, Arrays inputs, Layouts& outputs);
//     static constexpr Saves kSaves = Saves::kOutputs;  // or `static Saves saves(const Spec&)`
//     static void gradient(const spec::Softmax&, Backward&);
//     static ArrayList decompose(const spec::Softmax&, Arrays inputs);
//     static std::string describe(const spec::Softmax&);
//   };
//
// - The spec lists its fields: see `core/specs/fields.h`.
// - `infer` checks the inputs, and is the only rule that is required. The function that applies the
//   primitive first brings the inputs into the layouts that the spec asks for.
// - `gradient` is written in primitives, so it can be differentiated in turn. Without one, the
//   decomposition is differentiated; without either, the outputs are not tracked.
// - `decompose` computes the same from simpler primitives, where a back end has no kernel.
// - `describe` names it in a plan's listing, in place of the spec's name.
// - A view has `static View view(const Spec&, const Layout&)` in place of `infer`, and no kernel.
#pragma once

#include <memory>
#include <string>

#include "core/backend.h"
#include "glueball/array.h"
#include "glueball/autograd.h"
#include "primitives/settings.h"

namespace glueball {

using Layouts = SmallVector<Layout, 2>;

struct View {
  Layout layout;
  int64_t offset = 0;  // elements from the input's first
};

template <class Spec>
struct Rules;

class Primitive : public Pooled {
 public:
  virtual ~Primitive() = default;

  virtual int number() const = 0;  // see `spec_number`
  virtual const void* spec() const = 0;
  virtual std::string_view name() const = 0;  // of the spec
  virtual std::string describe() const = 0;
  virtual std::unique_ptr<Primitive> clone() const = 0;
  virtual bool equals(const Primitive& other) const = 0;
  virtual void show_settings(SettingsReader& reader) const = 0;
  // Of the spec and its settings. Equal primitives have equal hashes.
  uint64_t hash() const;

  virtual bool is_view() const = 0;
  virtual View view(const Layout& input) const = 0;
  virtual void infer(Arrays inputs, Layouts& outputs) const = 0;

  virtual bool is_differentiable() const = 0;
  virtual Saves saves() const = 0;
  virtual void differentiate(Backward& backward) const = 0;
  virtual bool has_decomposition() const = 0;
  virtual ArrayList decompose(Arrays inputs) const = 0;

  // The spec, if it is of this type.
  template <class Spec>
  const Spec* as() const {
    return number() == spec_number<Spec>() ? static_cast<const Spec*>(spec()) : nullptr;
  }
};

template <class Spec>
class PrimitiveOf final : public Primitive {
  using Own = Rules<Spec>;
  static constexpr bool kIsView = requires { &Own::view; };
  static constexpr bool kHasGradient = requires { &Own::gradient; };
  static constexpr bool kDecomposes = requires { &Own::decompose; };

 public:
  explicit PrimitiveOf(Spec spec) : spec_(std::move(spec)) {}

  int number() const override { return spec_number<Spec>(); }
  const void* spec() const override { return &spec_; }
  std::string_view name() const override { return Spec::kName; }
  std::string describe() const override {
    if constexpr (requires { &Own::describe; }) return Own::describe(spec_);
    return std::string(Spec::kName);
  }
  std::unique_ptr<Primitive> clone() const override { return std::make_unique<PrimitiveOf>(spec_); }
  bool equals(const Primitive& other) const override {
    const Spec* other_spec = other.as<Spec>();
    return other_spec != nullptr && *other_spec == spec_;
  }
  void show_settings(SettingsReader& reader) const override {
    glueball::show_settings(spec_, reader);
  }

  bool is_view() const override { return kIsView; }
  View view([[maybe_unused]] const Layout& input) const override {
    if constexpr (kIsView) return Own::view(spec_, input);
    return {};
  }
  void infer([[maybe_unused]] Arrays inputs, [[maybe_unused]] Layouts& outputs) const override {
    if constexpr (!kIsView) Own::infer(spec_, inputs, outputs);
  }

  bool is_differentiable() const override { return kHasGradient || kDecomposes; }
  Saves saves() const override {
    if constexpr (!kHasGradient) {
      return Saves::kInputs;
    } else if constexpr (requires { Own::kSaves; }) {
      return Own::kSaves;
    } else {
      return Own::saves(spec_);
    }
  }
  void differentiate(Backward& backward) const override {
    if constexpr (kHasGradient) {
      Own::gradient(spec_, backward);
    } else {
      differentiate_through([this](Arrays inputs) { return decompose(inputs); }, backward);
    }
  }
  bool has_decomposition() const override { return kDecomposes; }
  ArrayList decompose([[maybe_unused]] Arrays inputs) const override {
    if constexpr (kDecomposes) return Own::decompose(spec_, inputs);
    return {};
  }

 private:
  Spec spec_;
};

// Inputs are never null, and are on one device. Without inputs, `device` says where to run.
ArrayList apply_primitive(const Primitive& primitive, Arrays inputs, Device device = {});

template <class Spec>
ArrayList apply_all(Spec spec, Arrays inputs, Device device = {}) {
  return apply_primitive(PrimitiveOf<Spec>(std::move(spec)), inputs, device);
}

// Parts of `apply_primitive`, for `apply_one`.
namespace detail {
// Whether the inputs have values, and neither a tracer nor the tape is watching.
bool is_unobserved(Arrays inputs);
Array view_of(const Array& input, View&& view);
// Null if the back end has no kernel for it.
Array run_kernel(int spec_number, const void* spec, Arrays inputs, const Layouts& layouts,
                 Device device);
}  // namespace detail

// For a primitive with one output. (`apply` alone would also find `std::apply`.) A call that nobody
// observes needs no Primitive object, which on small arrays would cost more than the work.
template <class Given>
Array apply_one(Given&& spec, Arrays inputs, Device device = {}) {
  using Spec = std::remove_cvref_t<Given>;
  if (detail::is_unobserved(inputs)) {
    if constexpr (requires { &Rules<Spec>::view; }) {
      return detail::view_of(inputs[0], Rules<Spec>::view(spec, inputs[0].layout()));
    } else {
      Layouts layouts;
      Rules<Spec>::infer(spec, inputs, layouts);
      Array output = detail::run_kernel(spec_number<Spec>(), &spec, inputs, layouts, device);
      if (output) return output;
    }
  }
  return std::move(apply_all<Spec>(std::forward<Given>(spec), inputs, device).front());
}

// Whether a plan is being traced on this thread, so that results are abstract.
bool is_tracing();

// Existing memory for a kernel to write, or to read and write.
struct Destination {
  // Calls `begin_write`.
  explicit Destination(const Array& target)
      : data(target.begin_write()), layout(target.layout()), array(target) {}
  void narrow(const View& part);

  void* data;
  Layout layout;
  Array array;
};

// Runs a kernel in place, unseen by the tape and never while tracing. Returns false, having done
// nothing, if the back end does not support the request.
bool run_into(int spec_number, const void* spec, Arrays inputs,
              std::span<const Destination> destinations);

template <class Spec>
bool run_into(const Spec& spec, Arrays inputs, std::span<const Destination> destinations) {
  return run_into(spec_number<Spec>(), &spec, inputs, destinations);
}

}  // namespace glueball
