// RUN: env PYTHONPATH=%S/Inputs %refusals -p 'set-target{target=toy},negotiate' --explain | filecheck %s

// fires: set-target (it replaces the module's target, and names the host's CPU)
// CHECK: module attributes {tegula.target = "toy", tegula.cpu = {
module attributes {tegula.target = "reference"} {
  func.func @main(%x: tensor<4xf32>, %wide: tensor<4xf64>) -> (tensor<4xf32>, tensor<4xf64>, tensor<4xf32>) {
    // fires: negotiate
    // CHECK: ccuo.exp %x {tegula.device = "toy"}
    %a = ccuo.exp %x : tensor<4xf32>

    // declines: negotiate (another type, and another operator)
    // CHECK-NEXT: ccuo.exp %wide : tensor
    // CHECK-NEXT: ccuo.tanh %x : tensor
    // expected-remark @below {{this exp stays on the host: 'toy' does not declare it for f64}}
    %b = ccuo.exp %wide : tensor<4xf64>
    %c = ccuo.tanh %x : tensor<4xf32>
    return %a, %b, %c : tensor<4xf32>, tensor<4xf64>, tensor<4xf32>
  }
}

// -----

// declines: set-target (the module's own CPU stays)
// CHECK: module attributes {tegula.target = "toy", tegula.cpu = {name = "x86-64-v3"}}
module attributes {tegula.target = "toy", tegula.cpu = {name = "x86-64-v3"}} {
}
