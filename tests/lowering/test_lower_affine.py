import numpy as np
from harness import parse, run_natively

import tegula

NEST = """func.func @main(%out: memref<5x20xi64>) {
  affine.for %i = 0 to 20 {
    %m = affine.apply affine_map<(d) -> ((d - 10) mod 3)>(%i)
    %f = affine.apply affine_map<(d) -> ((d - 10) floordiv 3)>(%i)
    %c = affine.apply affine_map<(d) -> ((d - 10) ceildiv 3)>(%i)
    %g = affine.max affine_map<(d) -> (d - 10, 4 - d)>(%i)
    STORES
    affine.for %j = max affine_map<(d) -> (d - 3, 0)>(%i) to affine_map<(d) -> (d)>(%i) step 2 {
      affine.if affine_set<(d, e) : (d - 5 >= 0, e mod 3 == 0)>(%i, %j) {
        %old = affine.load %out[4, %i] : memref<5x20xi64>
        %term = arith.index_cast %j : index to i64
        %new = arith.addi %old, %term : i64
        affine.store %new, %out[4, %i] : memref<5x20xi64>
      }
    }
  }
  func.return
}"""


def test_divisions_round_as_affine_says_and_bounds_and_conditions_hold():
    stores = (
        f"%{x}64 = arith.index_cast %{x} : index to i64\naffine.store %{x}64, %out[{row}, %i] : memref<5x20xi64>"
        for row, x in enumerate("mfcg")
    )
    module = tegula.apply(parse(NEST.replace("STORES", "\n".join(stores))), "lower-affine")
    run_natively(module.body.block.first_op, [out := np.zeros((5, 20), np.int64)])
    x = np.arange(20) - 10
    sums = [sum(j for j in range(max(i - 3, 0), i, 2) if i >= 5 and j % 3 == 0) for i in range(20)]
    np.testing.assert_array_equal(out, [x % 3, x // 3, np.ceil(x / 3), np.maximum(x, -6 - x), sums])


def test_the_index_of_a_loop_may_have_a_location():
    text = 'func.func @f() {\n  affine.for %i loc("a.mlir":2:14) = 0 to 8 {}\n  return\n}'
    assert "affine.for %i = 0 to 8" in str(parse(text))
