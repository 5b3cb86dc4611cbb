#include "arrays.h"
#include "glueball/compiled_function.h"
#include "primitives/copies.h"

namespace glueball::testing {
namespace {

TEST(Append, ACacheMovesOnlyWhenItsRoomIsFull) {
  const CompiledFunction::Function eager = [](Arrays parts) -> ArrayList {
    return {concatenate(parts, 1)};
  };
  const CompiledFunction planned(eager, CompiledFunction::Sizes::kOpen);
  for (const bool is_planned : {false, true}) {
    const Array all = random_floats({3, 300, 32}, 1);
    Array cache = slice_axis(all, 1, 0, 20);
    int moves = 0;
    for (int64_t next = 20; next < all.extent(1); ++next) {
      const ArrayList parts = {cache, row_major(slice_axis(all, 1, next, next + 1))};
      cache = (is_planned ? planned(parts) : eager(parts))[0];
      moves += cache.data() != parts[0].data();
    }
    EXPECT_EQ(moves, is_planned ? 3 : 4);
    expect_values(cache, all.to_vector<float>());
  }
}

}  // namespace
}  // namespace glueball::testing
