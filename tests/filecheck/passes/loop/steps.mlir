// RUN: %refusals -p ccuo-to-tile,apply-schedules | filecheck %s

// Each primitive, where it fires and where it must not. As steps, they all need only one process.

// fires: loop-tile
// CHECK-LABEL: @tile(
// CHECK:         tile.for %i.0 to 3 {
// CHECK-NEXT:    tile.for %i.1 to 4 where
tile.schedule "tile" {
  tile.step tile(loops = ["i"], sizes = [4])
}
func.func @tile(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 10 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %y[%i] : memref<10xf32>
  }
  return
}

// -----

// declines: loop-tile
tile.schedule "tile_not" {
  // expected-error @below {{cannot move 'j.0' outside 'i.1': the store to %x[i.0 * 2 + i.1 + 1, j.0 * 2 + j.1] and then the load from %x[i.0 * 2 + i.1, j.0 * 2 + j.1 + 1] reach the same element (distance 1 in 'i.1', -1 in 'j.0'), and their order would change}}
  tile.step tile(loops = ["i", "j"], sizes = [2, 2])
}
func.func @tile_not(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j + 1] : memref<8x8xf32>
      tile.store %v, %x[%i + 1, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// fires: loop-peel
// CHECK-LABEL: @peel(
// CHECK:         tile.for %i.0 to 2 {
// CHECK-NEXT:    tile.for %i.1 to 4 {
// CHECK:         tile.for %i.1{{.*}} to 2 {
tile.schedule "peel" {
  tile.step tile(loops = ["i"], sizes = [4])
  tile.step peel(loop = "i.1", at = "i.0")
}
func.func @peel(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 10 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %y[%i] : memref<10xf32>
  }
  return
}

// -----

// declines: loop-peel
tile.schedule "peel_not" {
  // expected-error @below {{cannot peel 'i': it is not inside 'j'}}
  tile.step peel(loop = "i", at = "j")
}
func.func @peel_not(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j] : memref<8x8xf32>
      tile.store %v, %y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// fires: loop-pad
// CHECK-LABEL: @pad(
// CHECK:         %y.padded = tile.buffer : memref<12xf32>
// CHECK:         tile.for %i.1 to 4 {
tile.schedule "pad" {
  tile.step tile(loops = ["i"], sizes = [4])
  tile.step pad(loop = "i.1")
}
func.func @pad(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 10 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %y[%i] : memref<10xf32>
  }
  return
}

// -----

// declines: loop-pad
// CHECK-LABEL: @pad_not(
// CHECK-NOT:     padded
// CHECK:         return
tile.schedule "pad_not" {
  tile.step tile(loops = ["i"], sizes = [5])
  tile.step pad(loop = "i.1")
}
func.func @pad_not(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 10 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %y[%i] : memref<10xf32>
  }
  return
}

// -----

// fires: loop-reorder
// CHECK-LABEL: @reorder(
// CHECK:         tile.for %j to 7 {
// CHECK-NEXT:    tile.for %i to 7 {
tile.schedule "reorder" {
  tile.step reorder(loops = ["j", "i"])
}
func.func @reorder(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j] : memref<8x8xf32>
      tile.store %v, %y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// declines: loop-reorder
tile.schedule "reorder_not" {
  // expected-error @below {{cannot move 'j' outside 'i': the store to %x[i + 1, j] and then the load from %x[i, j + 1] reach the same element (distance 1 in 'i', -1 in 'j'), and their order would change}}
  tile.step reorder(loops = ["j", "i"])
}
func.func @reorder_not(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j + 1] : memref<8x8xf32>
      tile.store %v, %x[%i + 1, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// fires: loop-vectorize
// CHECK-LABEL: @vectorize(
// CHECK:         tile.for %i to 10 vector 4 {
tile.schedule "vectorize" {
  tile.step vectorize(loop = "i", width = 4)
}
func.func @vectorize(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 10 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %y[%i] : memref<10xf32>
  }
  return
}

// -----

// declines: loop-vectorize
tile.schedule "vectorize_not" {
  // expected-error @below {{cannot vectorize 'i': the store to %x[i + 1] and then the load from %x[i] reach the same element (distance 1 in 'i'), within a vector of 4}}
  tile.step vectorize(loop = "i", width = 4)
}
func.func @vectorize_not(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 8 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %x[%i + 1] : memref<10xf32>
  }
  return
}

// -----

// fires: loop-unroll
// CHECK-LABEL: @unroll(
// CHECK:         tile.for %i to 8 unroll 2 {
tile.schedule "unroll" {
  tile.step unroll(loop = "i", factor = 2)
}
func.func @unroll(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 8 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %x[%i + 1] : memref<10xf32>
  }
  return
}

// -----

// declines: loop-unroll
tile.schedule "unroll_not" {
  // expected-error @below {{cannot unroll 'i': the factor must be 1 to 1024, but is 0}}
  tile.step unroll(loop = "i", factor = 0)
}
func.func @unroll_not(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 8 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %x[%i + 1] : memref<10xf32>
  }
  return
}

// -----

// fires: loop-unroll-and-jam
// CHECK-LABEL: @unroll_and_jam(
// CHECK:         tile.for %i.0 to 3 {
// CHECK-NEXT:    tile.for %j to 7 {
// CHECK-NEXT:    tile.for %i.1 to 2 unroll 2 {
tile.schedule "unroll_and_jam" {
  tile.step unroll_and_jam(loop = "i", factor = 2)
}
func.func @unroll_and_jam(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j] : memref<8x8xf32>
      tile.store %v, %y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// declines: loop-unroll-and-jam
tile.schedule "unroll_and_jam_not" {
  // expected-error @below {{cannot jam 'i': the store to %x[i.0 * 2 + i.1 + 1, j] and then the load from %x[i.0 * 2 + i.1, j + 1] reach the same element (distance 1 in 'i.1', -1 in 'j'), and their order would change}}
  tile.step unroll_and_jam(loop = "i", factor = 2)
}
func.func @unroll_and_jam_not(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j + 1] : memref<8x8xf32>
      tile.store %v, %x[%i + 1, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// fires: loop-bind
// CHECK-LABEL: @bind(
// CHECK:         tile.for %i to 10 bind threads {
tile.schedule "bind" {
  tile.step bind(loop = "i")
}
func.func @bind(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 10 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %y[%i] : memref<10xf32>
  }
  return
}

// -----

// declines: loop-bind
tile.schedule "bind_not" {
  // expected-error @below {{cannot bind 'i': the store to %x[i + 1] and then the load from %x[i] reach the same element (distance 1 in 'i')}}
  tile.step bind(loop = "i")
}
func.func @bind_not(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 8 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %x[%i + 1] : memref<10xf32>
  }
  return
}

// -----

// fires: loop-tensorize
// CHECK-LABEL: @tensorize(
// CHECK:         tile.for %j to 8 instruction "dot.i16" {
tile.schedule "tensorize" {
  tile.step tensorize(loop = "j", instruction = "dot.i16")
}
func.func @tensorize(%a: memref<2xi16>, %b: memref<8x2xi16>, %c: memref<8xi32>) {
  tile.for %j to 8 {
    tile.for %k to 2 {
      %x = tile.load %a[%k] : memref<2xi16>
      %y = tile.load %b[%j, %k] : memref<8x2xi16>
      %p = arith.extsi %x : i16 to i32
      %q = arith.extsi %y : i16 to i32
      %r = arith.muli %p, %q : i32
      tile.store add %r, %c[%j] : memref<8xi32>
    }
  }
  return
}

// -----

// declines: loop-tensorize
tile.schedule "tensorize_not" {
  // expected-error @below {{cannot tensorize 'i': the nest is 7x7, but 'dot.i16' is Nx2}}
  tile.step tensorize(loop = "i", instruction = "dot.i16")
}
func.func @tensorize_not(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j] : memref<8x8xf32>
      tile.store %v, %y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// fires: loop-stage
// CHECK-LABEL: @stage(
// CHECK:         tile.for %i to 7 {
// CHECK-NEXT:    %row = tile.buffer : memref<7xf32>
// CHECK:         tile.load %row[
tile.schedule "stage" {
  tile.step stage(buffer = "x", at = "i", into = "row")
}
func.func @stage(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j] : memref<8x8xf32>
      tile.store %v, %y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// declines: loop-stage
tile.schedule "stage_not" {
  // expected-error @below {{cannot stage 'y': nothing in 'i' touches it}}
  tile.step stage(buffer = "y", at = "i")
}
func.func @stage_not(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j + 1] : memref<8x8xf32>
      tile.store %v, %x[%i + 1, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// fires: loop-prefetch
// CHECK-LABEL: @prefetch(
// CHECK:         tile.load %x[%i, %j] {prefetch = 16 : i64}
tile.schedule "prefetch" {
  tile.step prefetch(buffer = "x", loop = "i", distance = 2)
}
func.func @prefetch(%x: memref<8x8xf32>, %y: memref<8x8xf32>) {
  tile.for %i to 7 {
    tile.for %j to 7 {
      %v = tile.load %x[%i, %j] : memref<8x8xf32>
      tile.store %v, %y[%i, %j] : memref<8x8xf32>
    }
  }
  return
}

// -----

// declines: loop-prefetch
tile.schedule "prefetch_not" {
  // expected-error @below {{cannot prefetch in 'i': no load from that buffer advances evenly with it}}
  tile.step prefetch(buffer = "x", loop = "i")
}
func.func @prefetch_not(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 8 {
    %v = tile.load %x[0] : memref<10xf32>
    tile.store %v, %y[%i] : memref<10xf32>
  }
  return
}

// -----

// fires: loop-widen
// CHECK-LABEL: @widen(
// CHECK:         %t = tile.buffer : memref<8xf64>
tile.schedule "widen" {
  tile.step widen(buffer = "t", element = "f64")
}
func.func @widen(%x: memref<8xf32>, %y: memref<8xf32>) {
  %t = tile.buffer : memref<8xf32>
  tile.for %p to 8 {
    %v = tile.load %x[%p] : memref<8xf32>
    tile.store %v, %t[%p] : memref<8xf32>
  }
  tile.for %i to 8 {
    %w = tile.load %t[%i] : memref<8xf32>
    %e = math.exp %w : f32
    tile.store %e, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// declines: loop-widen
tile.schedule "widen_not" {
  // expected-error @below {{cannot widen %t: f16 is not a wider kind of f32}}
  tile.step widen(buffer = "t", element = "f16")
}
func.func @widen_not(%x: memref<8xf32>, %y: memref<8xf32>) {
  %t = tile.buffer : memref<8xf32>
  tile.for %p to 8 {
    %v = tile.load %x[%p] : memref<8xf32>
    tile.store %v, %t[%p] : memref<8xf32>
  }
  tile.for %i to 8 {
    %w = tile.load %t[%i] : memref<8xf32>
    %e = math.exp %w : f32
    tile.store %e, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// fires: loop-precompute
// CHECK-LABEL: @precompute(
// CHECK:         math.exp
// CHECK-NEXT:    tile.store %{{.*}}, %t[%p]
// CHECK-NOT:     math.exp
// CHECK:         return
tile.schedule "precompute" {
  tile.step precompute(buffer = "t")
}
func.func @precompute(%x: memref<8xf32>, %y: memref<8xf32>) {
  %t = tile.buffer : memref<8xf32>
  tile.for %p to 8 {
    %v = tile.load %x[%p] : memref<8xf32>
    tile.store %v, %t[%p] : memref<8xf32>
  }
  tile.for %i to 8 {
    %w = tile.load %t[%i] : memref<8xf32>
    %e = math.exp %w : f32
    tile.store %e, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// declines: loop-precompute
tile.schedule "precompute_not" {
  // expected-error @below {{cannot precompute %t: its loads do not all go through one op of the element and constants}}
  tile.step precompute(buffer = "t")
}
func.func @precompute_not(%x: memref<4x8xf32>, %y: memref<4xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.for %i to 4 {
    %t = tile.buffer : memref<f32>
    tile.store %zero, %t[] : memref<f32>
    tile.for %k to 8 {
      %v = tile.load %x[%i, %k] : memref<4x8xf32>
      tile.store add %v, %t[] : memref<f32>
    }
    %s = tile.load %t[] : memref<f32>
    tile.store %s, %y[%i] : memref<4xf32>
  }
  return
}

// -----

// fires: loop-fuse
// CHECK-LABEL: @fuse(
// CHECK:         tile.for %i to 8 {
// CHECK-NEXT:    %t = tile.buffer
tile.schedule "fuse" {
  tile.step fuse(buffer = "t", at = "i")
}
func.func @fuse(%x: memref<8xf32>, %y: memref<8xf32>) {
  %t = tile.buffer : memref<8xf32>
  tile.for %p to 8 {
    %v = tile.load %x[%p] : memref<8xf32>
    tile.store %v, %t[%p] : memref<8xf32>
  }
  tile.for %i to 8 {
    %w = tile.load %t[%i] : memref<8xf32>
    %e = math.exp %w : f32
    tile.store %e, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// declines: loop-fuse
tile.schedule "fuse_not" {
  // expected-error @below {{cannot fuse %t: the load from %x[-p + 7] would move past the store to %x[i]}}
  tile.step fuse(buffer = "t", at = "i")
}
func.func @fuse_not(%x: memref<8xf32>, %y: memref<8xf32>) {
  %t = tile.buffer : memref<8xf32>
  tile.for %p to 8 {
    %v = tile.load %x[7 - %p] : memref<8xf32>
    tile.store %v, %t[%p] : memref<8xf32>
  }
  tile.for %i to 8 {
    %w = tile.load %t[%i] : memref<8xf32>
    %e = math.exp %w : f32
    tile.store %e, %x[%i] : memref<8xf32>
  }
  return
}

// -----

// fires: loop-merge
// CHECK-LABEL: @merge(
// CHECK:         tile.for %i to 8 {
// CHECK-NEXT:    %t = tile.buffer : memref<f32>
tile.schedule "merge" {
  tile.step merge(loop = "p", into = "i")
}
func.func @merge(%x: memref<8xf32>, %y: memref<8xf32>) {
  %t = tile.buffer : memref<8xf32>
  tile.for %p to 8 {
    %v = tile.load %x[%p] : memref<8xf32>
    tile.store %v, %t[%p] : memref<8xf32>
  }
  tile.for %i to 8 {
    %w = tile.load %t[%i] : memref<8xf32>
    %e = math.exp %w : f32
    tile.store %e, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// declines: loop-merge
tile.schedule "merge_not" {
  // expected-error @below {{cannot merge 'p' into 'i': the load from %t[-i + 7] and then the store to %t[i] reach the same element (distance 1 in 'i'), and their order would change}}
  tile.step merge(loop = "p", into = "i")
}
func.func @merge_not(%x: memref<8xf32>, %y: memref<8xf32>) {
  %t = tile.buffer : memref<8xf32>
  tile.for %p to 8 {
    %v = tile.load %x[%p] : memref<8xf32>
    tile.store %v, %t[%p] : memref<8xf32>
  }
  tile.for %i to 8 {
    %w = tile.load %t[7 - %i] : memref<8xf32>
    %e = math.exp %w : f32
    tile.store %e, %y[%i] : memref<8xf32>
  }
  return
}

// -----

// fires: loop-accumulate-in-place
// CHECK-LABEL: @accumulate_in_place(
// CHECK-NOT:     tile.buffer
// CHECK:         tile.store add %v, %y[%i]
tile.schedule "accumulate_in_place" {
  tile.step accumulate_in_place(buffer = "sum")
}
func.func @accumulate_in_place(%x: memref<4x8xf32>, %y: memref<4xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.for %i to 4 {
    %sum = tile.buffer : memref<f32>
    tile.store %zero, %sum[] : memref<f32>
    tile.for %k to 8 {
      %v = tile.load %x[%i, %k] : memref<4x8xf32>
      tile.store add %v, %sum[] : memref<f32>
    }
    %s = tile.load %sum[] : memref<f32>
    tile.store %s, %y[%i] : memref<4xf32>
  }
  return
}

// -----

// declines: loop-accumulate-in-place
tile.schedule "accumulate_in_place_not" {
  // expected-error @below {{cannot accumulate %sum in place: it is not a scalar whose last value is stored unchanged}}
  tile.step accumulate_in_place(buffer = "sum")
}
func.func @accumulate_in_place_not(%x: memref<4x8xf32>, %y: memref<4xf32>) {
  %zero = arith.constant 0.0 : f32
  tile.for %i to 4 {
    %sum = tile.buffer : memref<f32>
    tile.store %zero, %sum[] : memref<f32>
    tile.for %k to 8 {
      %v = tile.load %x[%i, %k] : memref<4x8xf32>
      tile.store add %v, %sum[] : memref<f32>
    }
    %s = tile.load %sum[] : memref<f32>
    %e = math.exp %s : f32
    tile.store %e, %y[%i] : memref<4xf32>
  }
  return
}

// -----

// fires: loop-generic
// CHECK-LABEL: @generic(
// CHECK:         tile.for %i to 10 vector
tile.schedule "generic" {
  tile.step generic()
}
func.func @generic(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 10 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %y[%i] : memref<10xf32>
  }
  return
}

// -----

// declines: loop-generic
// CHECK-LABEL: @generic_not(
// CHECK:         tile.for %i to 8 {
tile.schedule "generic_not" {
  tile.step generic()
}
func.func @generic_not(%x: memref<10xf32>, %y: memref<10xf32>) {
  tile.for %i to 8 {
    %v = tile.load %x[%i] : memref<10xf32>
    tile.store %v, %x[%i + 1] : memref<10xf32>
  }
  return
}

// -----

// fires: loop-flip-sign
// CHECK-LABEL: @flip_sign(
// CHECK:         %offsets = tile.buffer : memref<4xi32>
// CHECK:         arith.xori
// CHECK-NEXT:    arith.extui
tile.schedule "matmul" {
  tile.step flip_sign()
}
func.func @flip_sign(%a: tensor<4x8xi8>, %b: tensor<8x4xi8>) -> tensor<4x4xi32> {
  %c = ccuo.matmul %a, %b : (tensor<4x8xi8>, tensor<8x4xi8>) -> tensor<4x4xi32>
  return %c : tensor<4x4xi32>
}

// -----

// declines: loop-flip-sign
tile.schedule "matmul" {
  // expected-error @below {{cannot flip signs: this is not a plain matmul of bytes}}
  tile.step flip_sign()
}
func.func @flip_sign_not(%a: tensor<4x8xf32>, %b: tensor<8x4xf32>) -> tensor<4x4xf32> {
  %c = ccuo.matmul %a, %b : (tensor<4x8xf32>, tensor<8x4xf32>) -> tensor<4x4xf32>
  return %c : tensor<4x4xf32>
}

// -----

// fires: loop-round-to-bfp16
// CHECK-LABEL: @round_to_bfp16(
// CHECK:         instruction "round.bfp16"
// CHECK:         math.roundeven
tile.schedule "round_to_bfp16" {
  tile.step round_to_bfp16(buffer = "t", axis = 1)
}
func.func @round_to_bfp16(%x: memref<2x8xbf16>) {
  %t = tile.buffer : memref<2x8xbf16>
  tile.for %i to 2 {
    tile.for %j to 8 {
      %v = tile.load %x[%i, %j] : memref<2x8xbf16>
      tile.store %v, %t[%i, %j] : memref<2x8xbf16>
    }
  }
  return
}

// -----

// declines: loop-round-to-bfp16
tile.schedule "round_to_bfp16_not" {
  // expected-error @below {{cannot round %t to bfp16: that needs a bf16 matrix that is filled, with 8 along axis 1}}
  tile.step round_to_bfp16(buffer = "t", axis = 1)
}
func.func @round_to_bfp16_not(%x: memref<2x6xbf16>) {
  %t = tile.buffer : memref<2x6xbf16>
  tile.for %i to 2 {
    tile.for %j to 6 {
      %v = tile.load %x[%i, %j] : memref<2x6xbf16>
      tile.store %v, %t[%i, %j] : memref<2x6xbf16>
    }
  }
  return
}
