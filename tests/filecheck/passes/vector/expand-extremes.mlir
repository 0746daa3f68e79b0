// RUN: tegula-opt %s --split-input-file -p expand-extremes | filecheck %s

module attributes {tegula.cpu = {name = "x86-64-v3", architecture = "x86-64", system = "linux"}} {
  // fires: expand-extremes
  // A constant is no NaN, so one comparison will do.
  // CHECK-LABEL: @relu
  // CHECK:         %[[IS_NEGATIVE:.*]] = arith.cmpf ogt, %zero, %x
  // CHECK-NEXT:    %[[RESULT:.*]] = arith.select %[[IS_NEGATIVE]], %zero, %x
  // CHECK-NEXT:    memref.store %[[RESULT]]
  func.func @relu(%x: f32, %y: memref<f32>) {
    %zero = arith.constant 0.0 : f32
    %larger = arith.maximumf %x, %zero : f32
    memref.store %larger, %y[] : memref<f32>
    return
  }

  // CHECK-LABEL: @keeps_nan
  // CHECK:         arith.cmpf olt, %b, %a
  // CHECK:         arith.cmpf uno, %b, %b
  // CHECK-NOT:     arith.minimumf
  func.func @keeps_nan(%a: f32, %b: f32, %y: memref<f32>) {
    %smaller = arith.minimumf %a, %b : f32
    memref.store %smaller, %y[] : memref<f32>
    return
  }

  // CHECK-LABEL: @largest_lane
  // CHECK:         arith.cmpf uno, %v, %v : vector<4xf32>
  // CHECK:         arith.cmpf ogt, {{.*}} : vector<2xf32>
  // CHECK:         arith.cmpf ogt, {{.*}} : vector<1xf32>
  // CHECK-NOT:     maximumf
  func.func @largest_lane(%x: memref<4xf32>, %at: index, %y: memref<f32>) {
    %v = vector.load %x[%at] : memref<4xf32>, vector<4xf32>
    %largest = vector.reduction <maximumf>, %v : vector<4xf32> into f32
    memref.store %largest, %y[] : memref<f32>
    return
  }
}

// -----

// declines: expand-extremes (arm64 has an instruction with this meaning)
// CHECK-LABEL: @on_arm
// CHECK-NEXT:    arith.maximumf %a, %b
module attributes {tegula.cpu = {name = "arm64", architecture = "arm64", system = "linux"}} {
  func.func @on_arm(%a: f32, %b: f32, %y: memref<f32>) {
    %larger = arith.maximumf %a, %b : f32
    memref.store %larger, %y[] : memref<f32>
    return
  }
}
