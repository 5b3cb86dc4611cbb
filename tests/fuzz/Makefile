# Links the fuzzer from the development build's objects, with those that matter instrumented.
out := build/fuzz
objects := build/dev/CMakeFiles/glueball_objects.dir
instrumented := $(wildcard src/formats/*.cc src/symbol/*.cc) \
  src/core/layout.cc src/ops/spelling.cc tests/fuzz/targets.cc
plain := $(filter-out $(instrumented),$(shell find src -name '*.cc'))
flags := -std=c++20 -O1 -gline-tables-only -fsanitize=fuzzer,address,undefined \
  -fno-sanitize=vptr,function -fno-sanitize-recover=all

$(out)/fuzzer: $(instrumented:%=$(out)/%.o) $(wildcard $(plain:%=$(objects)/%.o))
	@clang++ $(flags) $^ -lfmt -lhwy -ljpeg -lpng -lz -lopenblas -ldl -o $@

$(out)/%.o: %
	@mkdir -p $(@D)
	clang++ $(flags) -Iinclude -Isrc -MMD -MP -c $< -o $@

-include $(instrumented:%=$(out)/%.d)
