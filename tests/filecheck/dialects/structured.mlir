// RUN: tegula-opt "%s" | tegula-opt | filecheck "%s"
// RUN: tegula-opt "%s" --print-op-generic | tegula-opt | filecheck "%s"

// CHECK: linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>} ins(%x, %w :
// CHECK: linalg.transpose ins(%a : tensor<4x?xf32>) outs(%e : tensor<?x4xf32>) permutation = [1, 0]
// CHECK: dimensions = [1] (%[[IN:.*]]: f32, %[[OLD:.*]]: f32) {
// CHECK-NEXT: arith.subf %[[OLD]], %[[IN]]
// CHECK: arith.cmpf oeq
// CHECK: affine.load %a[%i + 1, symbol(%n) floordiv 2]
// CHECK: affine.if affine_set<{{.*}}>(%i)[%n] -> f32 {
// CHECK: = (0, max(1, symbol(%n))) to (min(8, symbol(%n)), 8) step (1, 2) reduce ("maximumf") -> f32 {

func.func @on_tensors(%a: tensor<4x?xf32>, %b: tensor<?x5xf32>, %c: tensor<4x5xf32>, %s: f32, %i: index, %x: tensor<1x8x8x3xf32>, %w: tensor<3x3x3x2xf32>, %o: tensor<1x3x3x2xf32>, %v: tensor<4xf32>, %bb: tensor<4x5xi1>) -> tensor<4x5xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<4x?xf32>, tensor<?x5xf32>) outs(%c : tensor<4x5xf32>) -> tensor<4x5xf32>
  %1 = linalg.conv_2d_nhwc_hwcf {strides = dense<2> : tensor<2xi64>, dilations = dense<1> : tensor<2xi64>} ins(%x, %w : tensor<1x8x8x3xf32>, tensor<3x3x3x2xf32>) outs(%o : tensor<1x3x3x2xf32>) -> tensor<1x3x3x2xf32>
  %e = tensor.empty(%i) : tensor<?x4xf32>
  %2 = linalg.transpose ins(%a : tensor<4x?xf32>) outs(%e : tensor<?x4xf32>) permutation = [1, 0]
  %3 = linalg.broadcast ins(%v : tensor<4xf32>) outs(%c : tensor<4x5xf32>) dimensions = [1]
  %4 = linalg.reduce { arith.subf } ins(%c : tensor<4x5xf32>) outs(%v : tensor<4xf32>) dimensions = [1]
  %41 = linalg.reduce ins(%c : tensor<4x5xf32>) outs(%v : tensor<4xf32>) dimensions = [1] (%p: f32, %q: f32) { %r = arith.addf %p, %q : f32
  %t = arith.addf %r, %q : f32
  linalg.yield %t : f32 }
  %5 = linalg.map { arith.cmpf {predicate = 1} } ins(%c, %c : tensor<4x5xf32>, tensor<4x5xf32>) outs(%bb : tensor<4x5xi1>)
  %6 = linalg.softmax dimension(1) ins(%c : tensor<4x5xf32>) outs(%c : tensor<4x5xf32>) -> tensor<4x5xf32>
  %7 = linalg.elemwise_binary {fun = #linalg.binary_fn<mul>, cast = #linalg.type_fn<cast_unsigned>} ins(%c, %s : tensor<4x5xf32>, f32) outs(%c : tensor<4x5xf32>) -> tensor<4x5xf32>
  %8 = tensor.extract_slice %a[1, %i] [1, 3] [1, 2] : tensor<4x?xf32> to tensor<3xf32>
  %9 = tensor.insert_slice %8 into %a[1, %i] [1, 3] [1, 2] : tensor<3xf32> into tensor<4x?xf32>
  %10 = tensor.collapse_shape %a [[0, 1]] : tensor<4x?xf32> into tensor<?xf32>
  %11 = tensor.expand_shape %10 [[0, 1]] output_shape [4, %i] : tensor<?xf32> into tensor<4x?xf32>
  %12 = tensor.pad %v nofold low[1] high[%i] { ^bb0(%k: index): tensor.yield %s : f32 } : tensor<4xf32> to tensor<?xf32>
  %13 = tensor.concat dim(0) %v, %v : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  %14 = tensor.dim %a, %i : tensor<4x?xf32>
  %15 = tensor.extract %a[%i, %i] : tensor<4x?xf32>
  %16 = tensor.insert %s into %a[%i, %i] : tensor<4x?xf32>
  %17 = tensor.from_elements %s, %s : tensor<2xf32>
  %18 = tensor.splat %s[%i] : tensor<?xf32>
  %19 = tensor.generate %i { ^bb0(%k: index): tensor.yield %s : f32 } : tensor<?xf32>
  %20 = linalg.generic {indexing_maps = [affine_map<(i)->(i)>], iterator_types = ["parallel"], doc = "x"} outs(%v : tensor<4xf32>) attrs = {a = 1} { ^bb0(%k: f32): %j = linalg.index 0 : index
  linalg.yield %s : f32 } -> tensor<4xf32>
  return %0 : tensor<4x5xf32>
}
func.func @on_buffers(%a: memref<8x8xf32>, %n: index, %s: f32) {
  %r = affine.for %i = max affine_map<()[s]->(0, s)>()[%n] to min affine_map<()[s]->(8, s)>()[%n] step 2 iter_args(%x = %s) -> f32 {
    %v = affine.load %a[%i + 1, symbol(%n) floordiv 2] : memref<8x8xf32>
    affine.for %j = affine_map<(d)->(d)>(%i) to %n { affine.store %v, %a[%i, -%j * 2 + 7] : memref<8x8xf32> }
    %y = affine.if affine_set<(d)[s] : (d - s >= 0, d == 2)>(%i)[%n] -> f32 { affine.yield %v : f32 } else { affine.yield %x : f32 }
    %k = affine.min affine_map<(d)->(d, 3)>(%i)
    %l = affine.apply affine_map<(d)[s]->(d ceildiv 3 + s)>(%i)[%n]
    affine.yield %y : f32
  }
  %p = affine.parallel (%i, %j) = (0, max(1, symbol(%n))) to (min(8, symbol(%n)), 8) step (1, 2) reduce ("maximumf") -> f32 { affine.yield %s : f32 }
  %v = memref.subview %a[1, %n] [1, 3] [1, 2] : memref<8x8xf32> to memref<3xf32, strided<[2], offset: ?>>
  %c = memref.collapse_shape %a [[0, 1]] : memref<8x8xf32> into memref<64xf32>
  %e = memref.expand_shape %c [[0, 1]] output_shape [8, 8] : memref<64xf32> into memref<8x8xf32>
  %z = memref.alloc(%n) {alignment = 64} : memref<?xf32>
  memref.dealloc %z : memref<?xf32>
  scf.parallel (%i) = (%n) to (%n) step (%n) init (%s) -> f32 { scf.reduce(%s : f32) { ^bb0(%p1: f32, %p2: f32): scf.reduce.return %p1 : f32 } }
  return
}
