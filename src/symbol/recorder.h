// Turns the operator calls that a program makes into a symbol. The calls run as usual.
//
// - A result carries its number in `Annotations::call_result`, so the recorder keeps none alive.
// - Any other array that a call reads becomes a variable.
// - Noting a call never fails. What no graph can express spoils the values that follow from it, and
//   only asking for their symbol throws.
#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "ops/listener.h"
#include "ops/tensor/subscript.h"
#include "symbol/node.h"

namespace glueball {

class CallRecorder final : public CallListener {
 public:
  struct Recording {
    Symbol symbol;
    std::vector<std::pair<std::string, Array>> variables;  // with the values that were read
  };

  static CallRecorder* current() { return static_cast<CallRecorder*>(CallListener::current()); }

  // Names the variable of an array, before or after its use. The others are var0, var1... if they
  // are tracked, and null0, null1... if not.
  void name(const Array& array, std::string name);
  bool has_made(const Array& array) const;
  Recording recording_of(Arrays results);

  void note_call(const Operator& op, Arguments arguments, Arrays results) override;
  // For work that bypasses the table: it did what this operator would.
  void note(std::string_view op, Arrays inputs, const TextAttributes& settings, Arrays results);
  void note_graph(const FlatGraph& graph, Arrays variables, Arrays results);
  void note_subscript(const Array& x, Key key, bool allows_scalar, const Array& result);
  // Before `target[key] = value`, so that a variable keeps the values that it had.
  void expect_write(const Array& target) { entry_for(target); }
  void note_write(const Array& target, Key key, const Array& value);
  void note_obstacle(Arrays results, const char* obstacle);

 private:
  struct Value {
    Symbol::Output output;
    const char* obstacle = nullptr;  // in place of an output
  };
  struct Entry {
    Value value;
    size_t storage = 0;  // in `writes_`; aliases share it
    int64_t writes = 0;  // to that storage, when the value was made
  };
  struct Variable {
    Array handle;  // so that no other array takes its address
    Array values;
    Entry entry;
    bool is_tracked = false;
    bool is_named = false;
  };
  struct Operand {
    std::string name;
    Value value;
  };
  using Values = std::vector<Value>;

  Variable& variable_for(const Array& array);
  const Entry& entry_for(const Array& array);
  Value value_of(const Array& array);
  Value read(const Array& array);
  Values apply(std::string_view op, const std::vector<Operand>& operands,
               const TextAttributes& settings);
  Value apply_one(std::string_view op, const Value& input, const TextAttributes& settings);
  Value basic_subscript(Value x, int rank, Key key, bool allows_scalar);
  Value after_write(const Array& target, Key key, const Array& value);
  std::vector<Operand> with_positions(Arrays inputs, Key key);
  void bind(const Array& array, Value value, size_t storage);
  void bind_results(Arrays results, const Values& values, Arrays inputs);
  size_t new_storage();
  std::string unused_name(const std::string& stem);

  std::unordered_map<uint32_t, Entry> results_;
  std::unordered_map<const void*, Variable> variables_;
  std::vector<int64_t> writes_;
  std::unordered_map<std::string, int> name_uses_;
  int64_t call_count_ = 0;
  bool has_seen_tape_ = false;
};

}  // namespace glueball
