// RUN: tegula-opt %s --check-each -p 'fuse{skip=chains mask-pads=true},ccuo-to-tile,check-bounds' | filecheck %s

// CHECK-LABEL: func.func private @exp
// CHECK-LABEL: func.func private @pad_reduce
// CHECK-NOT:     tile.check
// CHECK:         %[[X:.*]] = tile.load %in0[%d0 + %k0 - 1] if %[[INSIDE:.*]] :
// CHECK-NEXT:    arith.select %[[INSIDE]], %[[X]],
// A pad that is not read in windows is stored.
// CHECK-LABEL: func.func private @pad(
// CHECK:         tile.store %{{.*}}, %out0[%{{.*}} + 7]
func.func @main(%x: tensor<6xf32>) -> (tensor<7xf32>, tensor<9xf32>) {
  %e = ccuo.exp %x : tensor<6xf32>
  %padded = ccuo.pad %e {before = [1], after = [2], mode = "constant", value = 2.5} : (tensor<6xf32>) -> tensor<9xf32>
  %windows = ccuo.sliding_windows %padded {axis = 0, size = 3, step = 1} : (tensor<9xf32>) -> tensor<3x7xf32>
  %sums = ccuo.reduce %windows {combiner = "add", axes = [0]} : (tensor<3x7xf32>) -> tensor<7xf32>
  %stored = ccuo.pad %x {before = [1], after = [2], mode = "constant", value = 0.0} : (tensor<6xf32>) -> tensor<9xf32>
  return %sums, %stored : tensor<7xf32>, tensor<9xf32>
}
