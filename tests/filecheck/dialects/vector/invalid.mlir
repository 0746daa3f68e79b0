// RUN: tegula-opt %s --split-input-file --verify-diagnostics

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{i8 must be wider than i32}}
  %r = arith.extsi %v : vector<4xi32> to vector<4xi8>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{differ in shape}}
  %r = arith.sitofp %v : vector<4xi32> to vector<8xf32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{expected floats, but got vector<4xi32>}}
  %r = arith.fptosi %v : vector<4xi32> to vector<4xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{exactly one of i32 and i64 must be index}}
  %r = arith.index_cast %v : vector<4xi32> to vector<4xi64>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{has no predicate 'less'}}
  %r = arith.cmpi less, %v, %v : vector<4xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{the result must be vector<4xi1>}}
  %r = "arith.cmpi"(%v, %v) <{predicate = 0}> : (vector<4xi32>, vector<4xi32>) -> i1
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{expected 2 operands}}
  %r = "arith.cmpi"(%v) <{predicate = 0}> : (vector<4xi32>) -> i1
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{a condition of vector<2xi1> cannot choose}}
  %r = arith.select %m, %v, %v : vector<2xi1>, vector<4xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{needs an index for each of 1 axes, but has 0}}
  %r = memref.load %a[] : memref<4xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{the locality must be from 0 to 3}}
  memref.prefetch %a[%i], read, locality<4>, data : memref<4xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{the mask must be vector<4xi1>}}
  vector.maskedstore %a[%i], %m, %v : memref<4xi32>, vector<2xi1>, vector<4xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{the mask must be vector<4xi1>}}
  vector.scatter %a[%i] [%v], %m, %v : memref<4xi32>, vector<4xi32>, vector<2xi1>, vector<4xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{cannot have 5 lanes set}}
  %r = vector.constant_mask [5] : vector<4xi1>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{at lane 3 is not within}}
  %r = vector.extract_strided_slice %v {offsets = [3], sizes = [2], strides = [1]} : vector<4xi32> to vector<2xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{it has the offset [1], but its result memref<2xi32> has [0]}}
  %r = memref.reinterpret_cast %a to offset: [1], sizes: [2], strides: [1] : memref<4xi32> to memref<2xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{it has the offset [?], but its result memref<2xi32> has [0]}}
  %r = memref.reinterpret_cast %a to offset: [%i], sizes: [2], strides: [1] : memref<4xi32> to memref<2xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{it has the strides [2], but its result memref<2xi32> has [1]}}
  %r = memref.reinterpret_cast %a to offset: [0], sizes: [2], strides: [2] : memref<4xi32> to memref<2xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{memref<4xi32> and memref<2xi64> differ in their elements}}
  %r = memref.reinterpret_cast %a to offset: [0], sizes: [2], strides: [1] : memref<4xi32> to memref<2xi64>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{the position 4 is not within vector<4xi32>}}
  %r = vector.extract %v[4] : i32 from vector<4xi32>
  func.return
}

// -----

func.func @f(%a: memref<4xi32>, %i: index, %v: vector<4xi32>, %m: vector<2xi1>) {
  // expected-error @below {{'maximumf' does not combine the lanes of vector<4xi32>}}
  %r = vector.reduction <maximumf>, %v : vector<4xi32> into i32
  func.return
}

// -----

func.func @f(%x: f32, %v: vector<4xf32>) {
  // expected-error @below {{the position -1 is not within vector<4xf32>}}
  %r = vector.insert %x, %v[-1] : f32 into vector<4xf32>
  func.return
}

// -----

func.func @f(%v: vector<4xf32>) {
  // expected-error @below {{'xor' does not combine the lanes of vector<4xf32>}}
  %r = vector.reduction <xor>, %v : vector<4xf32> into f32
  func.return
}
