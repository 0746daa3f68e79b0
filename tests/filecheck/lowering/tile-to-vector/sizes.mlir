// RUN: tegula-opt %s -p tile-to-vector | filecheck %s
// RUN: tegula-opt %s -p tile-to-vector | tegula-opt -p lower-sizes | filecheck %s

// fires: lower-sizes
// Whole vectors, and then one under a mask. The row's start is computed outside the inner loop.
// CHECK-LABEL: func.func @row_sums(
// CHECK-SAME: %a: memref<?x?xf32> {tegula.sizes = "m, n"}, %out: memref<?xf32> {tegula.sizes = "m"}
// CHECK-SAME: %n: index {tegula.size = "n"}, %m: index {tegula.size = "m"}
// CHECK: scf.for %i = %c0 to %m
// CHECK: arith.muli %i, %n
// CHECK: scf.for %j
// CHECK: vector.load
// CHECK: vector.maskedload
// CHECK: vector.reduction <add>
// CHECK-NOT: cf.assert
func.func @row_sums(%a: memref<?x?xf32, "m, n">, %out: memref<?xf32, "m">) {
  tile.for %i to "m" {
    tile.for %j to "n" vector 8 {
      %x = tile.load %a[%i, %j] : memref<?x?xf32, "m, n">
      tile.store add %x, %out[%i] : memref<?xf32, "m">
    }
  }
  return
}

// Only some sizes keep this index within its axis.
// CHECK-LABEL: func.func @checked(
// CHECK: cf.assert {{.*}}{tile.extent = "n"}
func.func @checked(%a: memref<?xf32, "n">, %out: memref<f32>) {
  %x = tile.load %a[3] : memref<?xf32, "n">
  tile.store %x, %out[] : memref<f32>
  return
}

// CHECK-LABEL: func.func @upstream(
// CHECK-SAME: index {tegula.size = "arg0.0"}, %{{.*}}: index {tegula.size = "arg0.1"}
// CHECK-NOT: memref.dim
// CHECK: memref.reinterpret_cast {{.*}} to memref<?xi64>
func.func @upstream(%a: memref<?x?xi64>) {
  %c1 = arith.constant 1 : index
  %n = memref.dim %a, %c1 : memref<?x?xi64>
  %x = arith.index_cast %n : index to i64
  memref.store %x, %a[%c1, %c1] : memref<?x?xi64>
  return
}

// declines: lower-sizes
// CHECK-LABEL: func.func @static(
// CHECK-SAME: memref<2x3xf32>) {
// CHECK: memref.store {{.*}} : memref<2x3xf32>
func.func @static(%a: memref<2x3xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.store %zero, %a[1, 2] : memref<2x3xf32>
  return
}
