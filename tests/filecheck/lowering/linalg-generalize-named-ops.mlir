// RUN: tegula-opt %s -p linalg-generalize-named-ops --check-each | filecheck %s

// fires: linalg-generalize-named-ops
// CHECK-LABEL: @main
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel", "parallel", "reduction"]} ins(%a, %b
// CHECK: arith.mulf
// CHECK: linalg.generic {{.*}} ins(%c :
// CHECK: linalg.generic {{.*}} iterator_types = ["parallel", "reduction"]} ins(%t :
// declines: linalg-generalize-named-ops (it has no loops of its own)
// CHECK: linalg.softmax
func.func @main(%a: tensor<4x5xf32>, %b: tensor<5x6xf32>, %z: tensor<4x6xf32>, %y: tensor<6x4xf32>, %v: tensor<6xf32>) -> tensor<6xf32> {
  %c = linalg.matmul ins(%a, %b : tensor<4x5xf32>, tensor<5x6xf32>) outs(%z : tensor<4x6xf32>) -> tensor<4x6xf32>
  %t = linalg.transpose ins(%c : tensor<4x6xf32>) outs(%y : tensor<6x4xf32>) permutation = [1, 0]
  %r = linalg.reduce { arith.addf } ins(%t : tensor<6x4xf32>) outs(%v : tensor<6xf32>) dimensions = [1]
  %s = linalg.softmax dimension(0) ins(%r : tensor<6xf32>) outs(%v : tensor<6xf32>) -> tensor<6xf32>
  func.return %s : tensor<6xf32>
}
