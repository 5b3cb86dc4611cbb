// The C API: the few functions that take tagged values.
#include <algorithm>

#include "capi/handles.h"
#include "mxnet/runtime/c_runtime_api.h"

using namespace glueball;
using namespace glueball::capi;

namespace {

enum ValueCode {
  kIntegerCode = 0,
  kNoneCode = 4,
  kObjectCode = 8,
  kStringCode = 11,
  kArrayCode = 14
};

// An integer, a tuple of integers, or a pair whose members are either.
struct NumbersObject final : Object {
  static constexpr const char* kKind = "an integer or a tuple";
  NumbersObject(int depth, std::vector<Ints> members) : depth(depth), members(std::move(members)) {}

  Ints flattened() const {
    require(depth < 2, "expected integers, got nested tuples");
    Ints all;
    for (const Ints& member : members) all.push_back(member[0]);
    return all;
  }

  int depth;
  std::vector<Ints> members;
};

struct TaggedValue {
  MXNetValue value;
  int code;

  const MXNetValue& as(ValueCode expected) const {
    require(code == expected, "expected a value with the type code {}, got {}", int{expected},
            code);
    return value;
  }
  NumbersObject numbers() const {
    if (code == kIntegerCode) return {0, {Ints{value.v_int64}}};
    return *object_of<NumbersObject>(as(kObjectCode).v_handle, "an argument");
  }
  Array array() const { return array_of(as(kArrayCode).v_handle, "an argument"); }
  std::string string_or(const char* otherwise) const {
    return code == kNoneCode ? otherwise : not_null(as(kStringCode).v_str, "a string");
  }
};
using TaggedValues = std::span<const TaggedValue>;

TaggedValue tagged(NumbersObject numbers) {
  return {{.v_handle = add_handle(std::make_shared<NumbersObject>(std::move(numbers)))},
          kObjectCode};
}

TaggedValue tagged(const ArrayList& results) {
  return {{.v_handle = new_handle(results[0])}, kArrayCode};
}

TaggedValue packed_integer(TaggedValues values) { return tagged(values[0].numbers()); }

TaggedValue packed_tuple(TaggedValues values) {
  NumbersObject tuple(1, {});
  for (const TaggedValue& value : values) {
    const NumbersObject member = value.numbers();
    tuple.depth = std::max(tuple.depth, member.depth + 1);
    tuple.members.push_back(member.flattened());
  }
  return tagged(std::move(tuple));
}

TaggedValue packed_zeros(TaggedValues values) {
  return tagged(call("_npi_zeros", {},
                     {{"shape", values[0].numbers().flattened()},
                      {"dtype", values[1].string_or("float32")},
                      {"ctx", values[2].string_or("None")}}));
}

TaggedValue packed_tensordot(TaggedValues values) {
  const ArrayList operands = {values[0].array(), values[1].array()};
  const NumbersObject axes = values[2].numbers();
  if (axes.depth == 0)
    return tagged(call("_npi_tensordot_int_axes", operands, {{"axes", axes.members[0][0]}}));
  require(axes.members.size() == 2, "tensordot: expected axes for each of 2 arrays, got {}",
          axes.members.size());
  return tagged(call("_npi_tensordot", operands,
                     {{"a_axes_summed", axes.members[0]}, {"b_axes_summed", axes.members[1]}}));
}

struct PackedFunction {
  const char* name;
  std::optional<int> argument_count;
  TaggedValue (*call)(TaggedValues);
};
constexpr PackedFunction kPackedFunctions[] = {{"_Integer", 1, packed_integer},
                                               {"_ADT", std::nullopt, packed_tuple},
                                               {"_npi.zeros", 3, packed_zeros},
                                               {"_npi.tensordot", 3, packed_tensordot}};

struct PackedFunctionObject final : Object {
  static constexpr const char* kKind = "a packed function";
  explicit PackedFunctionObject(const PackedFunction& function) : function(function) {}

  const PackedFunction& function;
};

}  // namespace

int MXNetFuncListGlobalNames(int* out_size, const char*** out_array) {
  return guarded(__func__, [&] {
    static const char* names[std::size(kPackedFunctions)];
    std::ranges::transform(kPackedFunctions, names, &PackedFunction::name);
    *not_null(out_size, "out_size") = std::size(names);
    *not_null(out_array, "out_array") = names;
  });
}

int MXNetFuncGetGlobal(const char* name, MXNetFunctionHandle* out) {
  return guarded(__func__, [&] {
    const std::string_view wanted = not_null(name, "name");
    *not_null(out, "out") = nullptr;
    for (const PackedFunction& function : kPackedFunctions) {
      if (function.name == wanted) give_new<PackedFunctionObject>(out, function);
    }
  });
}

int MXNetFuncCall(MXNetFunctionHandle func, MXNetValue* arg_values, int* type_codes, int num_args,
                  MXNetValue* ret_val, int* ret_type_code) {
  return guarded(__func__, [&] {
    const PackedFunction& function = object_of<PackedFunctionObject>(func, "func")->function;
    require(function.argument_count.value_or(num_args) == num_args, "{} cannot take {} arguments",
            function.name, num_args);
    require(ret_val != nullptr && ret_type_code != nullptr, "a place for the result is null");
    const std::span<int> codes = elements(type_codes, num_args, "type_codes");
    std::vector<TaggedValue> values;
    for (const MXNetValue& value : elements(arg_values, num_args, "arg_values"))
      values.push_back({value, codes[values.size()]});
    const TaggedValue result = function.call(values);
    *ret_val = result.value;
    *ret_type_code = result.code;
  });
}

int MXNetFuncFree(MXNetFunctionHandle func) {
  return free_handle<PackedFunctionObject>(__func__, func);
}

int MXNetObjectFree(MXNetObjectHandle obj) { return free_handle<NumbersObject>(__func__, obj); }
