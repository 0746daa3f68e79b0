// RUN: %refusals -p apply-schedules | filecheck %s

// fires: loop-pad-with-zeros
// CHECK-LABEL: @sum(
// CHECK:         %p = tile.buffer : memref<8xf32>
// CHECK-NEXT:    tile.for %p.zero.0 to 8 where %p.zero.0 > 4 vector 8 {
// CHECK:         %q = tile.buffer : memref<8xf32>
// CHECK-NEXT:    tile.for %q.zero.0 to 8 where %q.zero.0 > 4 vector 8 {
// CHECK:         tile.for %k to 8 {
tile.schedule "sum" {
  tile.step pad_with_zeros(loop = "k")
}
func.func @sum(%x: memref<5xf32>, %y: memref<f32>) {
  %p = tile.buffer : memref<5xf32>
  %q = tile.buffer : memref<8xf32>
  tile.for %c to 5 {
    %v = tile.load %x[%c] : memref<5xf32>
    tile.store %v, %p[%c] : memref<5xf32>
    tile.store %v, %q[%c] : memref<8xf32>
  }
  tile.for %k to 8 where %k < 5 {
    %a = tile.load %p[%k] : memref<5xf32>
    %b = tile.load %q[%k] : memref<8xf32>
    %v = arith.mulf %a, %b : f32
    tile.store add %v, %y[] : memref<f32>
  }
  return
}

// -----

// declines: loop-pad-with-zeros (the other factor may be NaN)
tile.schedule "one_zero" {
  // expected-error @below {{cannot pad 'k': its further iterations could change a result}}
  tile.step pad_with_zeros(loop = "k")
}
func.func @one_zero(%x: memref<8xf32>, %y: memref<f32>) {
  %p = tile.buffer : memref<8xf32>
  %q = tile.buffer : memref<8xf32>
  tile.for %c to 5 {
    %v = tile.load %x[%c] : memref<8xf32>
    tile.store %v, %p[%c] : memref<8xf32>
  }
  tile.for %c to 6 {
    %v = tile.load %x[%c] : memref<8xf32>
    tile.store %v, %q[%c] : memref<8xf32>
  }
  tile.for %k to 8 where %k < 5 {
    %a = tile.load %p[%k] : memref<8xf32>
    %b = tile.load %q[%k] : memref<8xf32>
    %v = arith.mulf %a, %b : f32
    tile.store add %v, %y[] : memref<f32>
  }
  return
}

// -----

// Each row is copied just before its first use.
// CHECK-LABEL: @late(
// CHECK:         %t = tile.buffer : memref<2x4xf32>
// CHECK-NEXT:    tile.for %i to 3 {
// CHECK-NEXT:    tile.for %j to 2 {
// CHECK-NEXT:    tile.for %t.first to 1 where %i < 1 {
// CHECK-NEXT:    tile.for %t.k to 4 {
// CHECK-NEXT:    tile.load %x[%j, %t.k]
tile.schedule "late" {
  tile.step stage(buffer = "x", layout = ["j", "k"], into = "t", own_loops = true, fill_at = "j")
}
func.func @late(%x: memref<2x4xf32>, %y: memref<3xf32>) {
  tile.for %i to 3 {
    tile.for %j to 2 {
      tile.for %k to 4 {
        %v = tile.load %x[%j, %k] : memref<2x4xf32>
        tile.store add %v, %y[%i] : memref<3xf32>
      }
    }
  }
  return
}

// -----

tile.schedule "no_first" {
  // expected-error @below {{may not run in the first iteration of a loop around it}}
  tile.step stage(buffer = "x", layout = ["j"], fill_at = "j")
}
func.func @no_first(%x: memref<2xf32>, %y: memref<3xf32>) {
  tile.for %i to 3 where %i > 0 {
    tile.for %j to 2 {
      %v = tile.load %x[%j] : memref<2xf32>
      tile.store add %v, %y[%i] : memref<3xf32>
    }
  }
  return
}

// -----

// The copy is written back before the statement that it does not serve.
// CHECK-LABEL: @only(
// CHECK:         tile.store add %{{.*}}, %t[%i]
// CHECK:         tile.store %{{.*}}, %y[%t.i_1]
// CHECK:         tile.load %y[%j]
tile.schedule "only" {
  tile.step stage(buffer = "y", layout = ["i"], into = "t", own_loops = true, only = "i")
}
func.func @only(%x: memref<4xf32>, %y: memref<4xf32>) {
  tile.for %i to 4 {
    %v = tile.load %x[%i] : memref<4xf32>
    tile.store add %v, %y[%i] : memref<4xf32>
  }
  tile.for %j to 4 {
    %v = tile.load %y[%j] : memref<4xf32>
    tile.store %v, %x[%j] : memref<4xf32>
  }
  return
}
