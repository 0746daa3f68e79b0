// RUN: tegula-opt %s --split-input-file -p emulate-narrow-floats | filecheck %s

module attributes {tegula.cpu = {name = "x86-64-v3", architecture = "x86-64", system = "linux", features = "f16c"}} {
  // fires: emulate-narrow-floats
  // CHECK-LABEL: @halves
  // CHECK:         %[[WIDE:.*]] = arith.extf %{{.*}} : vector<8xf16> to vector<8xf32>
  // CHECK:         %[[SQUARE:.*]] = arith.mulf {{.*}} : vector<8xf32>
  // CHECK-NEXT:    %[[ROUNDED:.*]] = arith.truncf %[[SQUARE]] : vector<8xf32> to vector<8xf16>
  // CHECK-NEXT:    vector.store %[[ROUNDED]]
  func.func @halves(%x: memref<8xf16>, %at: index) {
    %v = vector.load %x[%at] : memref<8xf16>, vector<8xf16>
    %square = arith.mulf %v, %v : vector<8xf16>
    vector.store %square, %x[%at] : memref<8xf16>, vector<8xf16>
    return
  }

  // bf16 is the upper half of an f32. A chain of ops is rounded after each, but stays wide.
  // CHECK-LABEL: @chain
  // CHECK:         arith.shli {{.*}} : i32
  // CHECK:         arith.mulf {{.*}} : f32
  // CHECK:         arith.andi {{.*}} : i32
  // CHECK-NOT:     bf16
  // CHECK:         math.sqrt {{.*}} : f32
  // CHECK:         %[[NARROW:.*]] = arith.bitcast %{{.*}} : i16 to bf16
  // CHECK-NEXT:    memref.store %[[NARROW]]
  func.func @chain(%x: memref<bf16>) {
    %v = memref.load %x[] : memref<bf16>
    %square = arith.mulf %v, %v : bf16
    %root = math.sqrt %square : bf16
    memref.store %root, %x[] : memref<bf16>
    return
  }

  // declines: emulate-narrow-floats (these are only moved, or converted by an instruction)
  // CHECK-LABEL: @moved
  // CHECK-NEXT:    memref.load
  // CHECK-NEXT:    memref.store
  // CHECK-NEXT:    arith.extf %half : f16 to f32
  // CHECK-NEXT:    memref.store
  func.func @moved(%x: memref<bf16>, %y: memref<bf16>, %half: f16, %z: memref<f32>) {
    %v = memref.load %x[] : memref<bf16>
    memref.store %v, %y[] : memref<bf16>
    %wide = arith.extf %half : f16 to f32
    memref.store %wide, %z[] : memref<f32>
    return
  }
}

// -----

// Without F16C the conversion is spelled out too.
// CHECK-LABEL: @without_f16c
// CHECK-NOT:     arith.extf
// CHECK:         arith.bitcast %half : f16 to i16
// CHECK-NOT:     arith.extf
module attributes {tegula.cpu = {name = "x86-64", architecture = "x86-64", system = "linux"}} {
  func.func @without_f16c(%half: f16, %z: memref<f32>) {
    %wide = arith.extf %half : f16 to f32
    memref.store %wide, %z[] : memref<f32>
    return
  }
}
