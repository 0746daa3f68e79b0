// RUN: tegula-opt %s -p partition-experts,decompose,simplify,fuse,ccuo-to-tile,assign-streams,order-exchanges --split-input-file --verify-diagnostics | filecheck %s

// Each transfer's ends are side by side, round after round.
// fires: partition-experts, order-exchanges
// CHECK:      task.send %{{.*}}[0] to "a" on "a.out"
// CHECK:      task.receive %{{.*}}[0] from "a" on "a.in"
// CHECK:      task.send %{{.*}}[1] to "b" on "b.out"
// CHECK:      task.receive %{{.*}}[1] from "b" on "b.in"
// CHECK:      task.send %{{.*}}[1] to "b" on "a.out"
// CHECK-NEXT: task.receive %{{.*}}[0] from "a" on "b.in"
// CHECK:      task.send %{{.*}}[0] to "a" on "b.out"
// CHECK-NEXT: task.receive %{{.*}}[1] from "b" on "a.in"
// CHECK:      task.launch @{{.*}} on "b"
module attributes {tegula.cluster = {
    devices = [{name = "a", kind = "npu2"}, {name = "b", kind = "cpu"}],
    links = [{bytes_per_second = 1.0e9, latency_seconds = 0, buffer_bytes = 64}]}} {
  func.func @main(%rows: tensor<2x4x8xf32>, %slots: tensor<2x3x1xi64>, %weights: tensor<2x3x1xf32>) -> tensor<2x3x8xf32> {
    %y = ccuo.moe_combine %rows, %slots, %weights : (tensor<2x4x8xf32>, tensor<2x3x1xi64>, tensor<2x3x1xf32>) -> tensor<2x3x8xf32>
    return %y : tensor<2x3x8xf32>
  }
}

// -----

module attributes {tegula.cluster = {
    devices = [{name = "a", kind = "npu2"}, {name = "b", kind = "cpu"}],
    links = [{bytes_per_second = 1.0e9, latency_seconds = 0, buffer_bytes = 64}]}} {
  func.func @main(%rows: tensor<3x4x8xf32>, %slots: tensor<3x3x1xi64>, %weights: tensor<3x3x1xf32>) -> tensor<3x3x8xf32> {
    // expected-error @below {{'ccuo.moe_combine' has 3 ranks, but the cluster has 2 devices}}
    %y = ccuo.moe_combine %rows, %slots, %weights : (tensor<3x4x8xf32>, tensor<3x3x1xi64>, tensor<3x3x1xf32>) -> tensor<3x3x8xf32>
    return %y : tensor<3x3x8xf32>
  }
}

// -----

func.func @main(%x: memref<4x2xf32>, %table: memref<1x1x2xi64>) -> memref<4x2xf32> {
  // expected-error @below {{'task.send' is on 'a', but its operand 0 is in the memory of 'host'}}
  task.send %x by %table[0] to "b" on "a.out" : memref<4x2xf32>, memref<1x1x2xi64>
  return %x : memref<4x2xf32>
}

// -----

func.func @main(%x: memref<4x2xf32>, %table: memref<1x1x2xi64>) -> memref<4x2xf32> {
  // expected-error @below {{'task.send' names entry 1 of a table of 1x1x2xi64}}
  task.send %x by %table[1] to "b" : memref<4x2xf32>, memref<1x1x2xi64>
  return %x : memref<4x2xf32>
}

// -----

// declines: partition-experts, order-exchanges (there is no cluster)
// CHECK-LABEL: @alone
// CHECK-NOT:     task.{{send|receive|exchange}}
// CHECK:         return
func.func @alone(%rows: tensor<2x4x8xf32>, %slots: tensor<2x3x1xi64>, %weights: tensor<2x3x1xf32>) -> tensor<2x3x8xf32> {
  %y = ccuo.moe_combine %rows, %slots, %weights : (tensor<2x4x8xf32>, tensor<2x3x1xi64>, tensor<2x3x1xf32>) -> tensor<2x3x8xf32>
  return %y : tensor<2x3x8xf32>
}
