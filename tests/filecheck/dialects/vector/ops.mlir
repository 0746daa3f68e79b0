// RUN: tegula-opt %s | tegula-opt --print-op-generic | tegula-opt | filecheck %s

// CHECK-LABEL: @arithmetic
func.func @arithmetic(%a: memref<4xf32>) {
  // CHECK-NEXT: %steps = arith.constant dense<[0, 1, -2, 3]> : vector<4xindex>
  %steps = arith.constant dense<[0, 1, -2, 3]> : vector<4xindex>
  // CHECK-NEXT: %some = arith.constant dense<[true, false, true, true]> : vector<4xi1>
  %some = arith.constant dense<[true, false, true, true]> : vector<4xi1>
  // CHECK-NEXT: %all = arith.constant dense<true> : vector<4xi1>
  %all = arith.constant dense<true> : vector<4xi1>
  // CHECK-NEXT: %least = arith.constant dense<0xff800000> : vector<4xf32>
  %least = arith.constant dense<0xFF800000> : vector<4xf32>
  // CHECK-NEXT: %x = arith.constant dense<[0x7fc00000, -0.000000e+00, 0x7f800000, 1.500000e+00]>
  %x = arith.constant dense<[0x7FC00000, -0.0, 0x7F800000, 1.5]> : vector<4xf32>
  %true = arith.constant true
  // CHECK: %less = arith.cmpf olt, %x, %least fastmath<nnan> : vector<4xf32>
  %less = arith.cmpf olt, %x, %least fastmath<nnan> : vector<4xf32>
  // CHECK-NEXT: %same = arith.cmpi ule, %steps, %steps {note} : vector<4xindex>
  %same = arith.cmpi "ule", %steps, %steps {note} : vector<4xindex>
  // CHECK-NEXT: %each = arith.select %less, %x, %least : vector<4xi1>, vector<4xf32>
  %each = arith.select %less, %x, %least : vector<4xi1>, vector<4xf32>
  // CHECK-NEXT: %whole = arith.select %true, %x, %least : vector<4xf32>
  %whole = arith.select %true, %x, %least : vector<4xf32>
  // CHECK-NEXT: %n = arith.index_cast %steps : vector<4xindex> to vector<4xi32>
  %n = arith.index_cast %steps : vector<4xindex> to vector<4xi32>
  %byte = arith.trunci %n : vector<4xi32> to vector<4xi8>
  %signed = arith.extsi %byte : vector<4xi8> to vector<4xi32>
  %unsigned = arith.extui %some : vector<4xi1> to vector<4xi32>
  %f = arith.sitofp %n : vector<4xi32> to vector<4xf32>
  %g = arith.uitofp %n : vector<4xi32> to vector<4xf32>
  %h = arith.fptosi %f : vector<4xf32> to vector<4xi8>
  %k = arith.fptoui %f : vector<4xf32> to vector<4xi8>
  %half = arith.truncf %f : vector<4xf32> to vector<4xbf16>
  %wide = arith.extf %half : vector<4xbf16> to vector<4xf64>
  %bits = arith.bitcast %f : vector<4xf32> to vector<4xi32>
  %floor = arith.floordivsi %steps, %steps : vector<4xindex>
  %sum = arith.addi %n, %n overflow<nsw> : vector<4xi32>
  %rest = arith.remf %f, %g : vector<4xf32>
  %minus = arith.negf %f : vector<4xf32>
  // CHECK: %fused = math.fma %f, %g, %x fastmath<contract> : vector<4xf32>
  %fused = math.fma %f, %g, %x fastmath<contract> : vector<4xf32>
  %root = math.sqrt %f : vector<4xf32>
  // CHECK: builtin.unrealized_conversion_cast %byte : vector<4xi8> to vector<4xui8>
  %cast = builtin.unrealized_conversion_cast %byte : vector<4xi8> to vector<4xui8>
  func.return
}

// CHECK-LABEL: @memory
func.func @memory(%a: memref<4x8xf32>, %one: memref<f32>) {
  %i = arith.constant 1 : index
  %x = memref.load %one[] : memref<f32>
  // CHECK: %own = memref.alloca() {alignment = 64 : i64} : memref<8xf32>
  %own = memref.alloca() {alignment = 64 : i64} : memref<8xf32>
  memref.store %x, %own[%i] : memref<8xf32>
  // CHECK: memref.prefetch %a[%i, %i], write, locality<2>, data : memref<4x8xf32>
  memref.prefetch %a[%i, %i], write, locality<2>, data : memref<4x8xf32>
  // CHECK-NEXT: memref.reinterpret_cast %a to offset: [0], sizes: [32], strides: [1] :
  %flat = memref.reinterpret_cast %a to offset: [0], sizes: [32], strides: [1] : memref<4x8xf32> to memref<32xf32>
  // CHECK-NEXT: %steps = vector.step : vector<4xindex>
  %steps = vector.step : vector<4xindex>
  // CHECK-NEXT: %mask = vector.constant_mask [3 : i64] : vector<4xi1>
  %mask = vector.constant_mask [3] : vector<4xi1>
  %first = vector.create_mask %i : vector<4xi1>
  %v = vector.load %a[%i, %i] : memref<4x8xf32>, vector<4xf32>
  %single = vector.load %one[] : memref<f32>, vector<1xf32>
  vector.store %v, %flat[%i] : memref<32xf32>, vector<4xf32>
  %w = vector.maskedload %a[%i, %i], %mask, %v : memref<4x8xf32>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  vector.maskedstore %a[%i, %i], %mask, %w : memref<4x8xf32>, vector<4xi1>, vector<4xf32>
  // CHECK: %g = vector.gather %a[%i, %i] [%steps], %mask, %v : memref<4x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  %g = vector.gather %a[%i, %i] [%steps], %mask, %v : memref<4x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32> into vector<4xf32>
  // CHECK-NEXT: vector.scatter %a[%i, %i] [%steps], %first, %g : memref<4x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  vector.scatter %a[%i, %i] [%steps], %first, %g : memref<4x8xf32>, vector<4xindex>, vector<4xi1>, vector<4xf32>
  func.return
}

// CHECK-LABEL: @lanes
func.func @lanes(%a: memref<4xf32>) {
  %i = arith.constant 1 : index
  %x = arith.constant 1.0 : f32
  %v = vector.broadcast %x : f32 to vector<4xf32>
  // CHECK: %w = vector.splat %x : vector<4xf32>
  %w = vector.splat %x : vector<4xf32>
  // CHECK-NEXT: %mixed = vector.shuffle %v, %w [0, 5] : vector<4xf32>, vector<4xf32>
  %mixed = vector.shuffle %v, %w [0, 5] : vector<4xf32>, vector<4xf32>
  %third = vector.extract %v[2] : f32 from vector<4xf32>
  %chosen = vector.extract %v[%i] : f32 from vector<4xf32>
  %changed = vector.insert %x, %v [3] : f32 into vector<4xf32>
  %fused = vector.fma %v, %w, %changed : vector<4xf32>
  // CHECK: %sum = vector.reduction <add>, %v, %x fastmath<reassoc> : vector<4xf32> into f32
  %sum = vector.reduction <add>, %v, %x fastmath<reassoc> : vector<4xf32> into f32
  %most = vector.reduction <maximumf>, %v : vector<4xf32> into f32
  %bytes = vector.bitcast %v : vector<4xf32> to vector<16xi8>
  // CHECK: vector.extract_strided_slice %v {offsets = [1 : i64], sizes = [2 : i64], strides = [1 : i64]} : vector<4xf32> to vector<2xf32>
  %pair = vector.extract_strided_slice %v {offsets = [1], sizes = [2], strides = [1]} : vector<4xf32> to vector<2xf32>
  // CHECK-NEXT: vector.insert_strided_slice %pair, %w {offsets = [2 : i64], strides = [1 : i64]} : vector<2xf32> into vector<4xf32>
  %both = vector.insert_strided_slice %pair, %w {offsets = [2], strides = [1]} : vector<2xf32> into vector<4xf32>
  func.return
}

// CHECK-LABEL: @control
func.func @control(%a: memref<4xf32>) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  %zero = arith.constant 0.0 : f32
  // CHECK: scf.parallel (%i, %j) = (%c0, %c0) to (%c4, %c1) step (%c1, %c1) {
  scf.parallel (%i, %j) = (%c0, %c0) to (%c4, %c1) step (%c1, %c1) {
    %inside = arith.cmpi ult, %i, %c4 : index
    // CHECK: cf.assert %inside, "out of range" {tile.extent = 4 : i64}
    cf.assert %inside, "out of range" {tile.extent = 4 : i64}
    %last = scf.for %k = %c0 to %c4 step %c1 iter_args(%x = %zero) -> (f32) {
      %y = scf.if %inside -> (f32) {
        scf.yield %x : f32
      } else {
        scf.yield %zero : f32
      }
      scf.yield %y : f32
    // CHECK: } {tile.unroll = 4 : i64}
    } {tile.unroll = 4 : i64}
  // CHECK-NEXT: } {note}
  } {note}
  // CHECK-NEXT: %total = scf.parallel (%n) = (%c0) to (%c4) step (%c1) init (%zero) -> (f32) {
  %total = scf.parallel (%n) = (%c0) to (%c4) step (%c1) init (%zero) -> f32 {
    scf.reduce(%zero : f32) {
    ^bb0(%p: f32, %q: f32):
      scf.reduce.return %p : f32
    }
  }
  func.return
}
