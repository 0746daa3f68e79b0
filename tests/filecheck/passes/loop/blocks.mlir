// RUN: %refusals -p apply-schedules | filecheck %s

// Only the loops that reach outside the block get a tail, and what they fill starts as zeros.
// fires: loop-block
// CHECK-LABEL: @twice
// CHECK-NEXT: tile.for %part to 3 {
// CHECK-NEXT:   %t = tile.buffer : memref<8xf32>
// CHECK:        tile.for %t.zero.0 to 8 {
// CHECK:        tile.for %in to 8 where %part * 8 + %in < 20 {
// CHECK-NEXT:     tile.load %a[%part * 8 + %in]
// CHECK-NEXT:     tile.store {{.*}}, %t[%in]
// CHECK:        tile.for %i to 8 {
// CHECK:        tile.for %out to 8 where %part * 8 + %out < 20 {
tile.schedule "twice" {
  tile.step block(loops = ["part"], sizes = [8])
}
func.func @twice(%a: memref<20xf32>) {
  tile.for %part to 1 attributes {tile.blocks_of = "x"} {
    %t = tile.buffer : memref<20xf32>
    tile.for %in to 20 attributes {tile.over = "x"} {
      %0 = tile.load %a[%in] : memref<20xf32>
      tile.store %0, %t[%in] : memref<20xf32>
    }
    tile.for %i to 20 attributes {tile.over = "x"} {
      %1 = tile.load %t[%i] : memref<20xf32>
      tile.store add %1, %t[%i] : memref<20xf32>
    }
    tile.for %out to 20 attributes {tile.over = "x"} {
      %2 = tile.load %t[%out] : memref<20xf32>
      tile.store %2, %a[%out] : memref<20xf32>
    }
  }
  return
}

// -----

// declines: loop-block
tile.schedule "mirror" {
  // expected-error @below {{cannot block 'part': the load from %t[-i + 19] may reach into another block}}
  tile.step block(loops = ["part"], sizes = [8])
}
func.func @mirror(%a: memref<20xf32>) {
  tile.for %part to 1 attributes {tile.blocks_of = "x"} {
    %t = tile.buffer : memref<20xf32>
    tile.for %i to 20 attributes {tile.over = "x"} {
      %0 = tile.load %t[19 - %i] : memref<20xf32>
      tile.store %0, %a[%i] : memref<20xf32>
    }
  }
  return
}

// -----

tile.schedule "unpromised" {
  // expected-error @below {{cannot block 'i': it needs the attribute 'tile.blocks_of', and loops with the same 'tile.over'}}
  tile.step block(loops = ["i"], sizes = [8])
}
func.func @unpromised(%a: memref<20xf32>) {
  tile.for %i to 20 {
    %0 = tile.load %a[%i] : memref<20xf32>
    tile.store add %0, %a[%i] : memref<20xf32>
  }
  return
}

// -----

// fires: loop-hoist, loop-inline, loop-relabel
// CHECK-LABEL: @outer(%source: memref<4xf32>
// CHECK-NEXT: %shared = tile.buffer : memref<4xf32>
// CHECK-NEXT: tile.for %shared.row to 4 {
// CHECK-NEXT:   tile.load %source[%shared.row]
// CHECK-NEXT:   math.exp
// CHECK-NEXT:   tile.store {{.*}}, %shared[%shared.row]
// CHECK-NEXT: }
// CHECK-NEXT: tile.for %row to 4 {
// CHECK-NEXT:   tile.for %j to 8 {
// CHECK-NEXT:     tile.load %shared[%row]
// CHECK-NEXT:     tile.load %b[%j + 1]
// CHECK-NEXT:     arith.negf
// CHECK-NEXT:     arith.mulf
tile.schedule "outer" {
  tile.step inline(buffer = "t")
  tile.step relabel(positions = [0, 3], labels = ["source", "row"])
  tile.step hoist(loop = "j", before = "row", into = "shared")
}
func.func @outer(%a: memref<4xf32>, %b: memref<9xf32>, %c: memref<4x8xf32>) {
  %t = tile.buffer : memref<9xf32>
  tile.for %p to 9 {
    %0 = tile.load %b[%p] : memref<9xf32>
    %1 = arith.negf %0 : f32
    tile.store %1, %t[%p] : memref<9xf32>
  }
  tile.for %i to 4 {
    tile.for %j to 8 {
      %2 = tile.load %a[%i] : memref<4xf32>
      %3 = math.exp %2 : f32
      %4 = tile.load %t[%j + 1] : memref<9xf32>
      %5 = arith.mulf %3, %4 : f32
      tile.store %5, %c[%i, %j] : memref<4x8xf32>
    }
  }
  return
}

// -----

// declines: loop-hoist (the nest writes what it would read ahead)
tile.schedule "running" {
  // expected-error @below {{cannot hoist out of 'j': its iterations must share one value, not 0}}
  tile.step hoist(loop = "j", before = "i", into = "t")
}
func.func @running(%a: memref<4xf32>) {
  tile.for %i to 4 {
    tile.for %j to 4 {
      %0 = tile.load %a[%i] : memref<4xf32>
      tile.store add %0, %a[%j] : memref<4xf32>
    }
  }
  return
}

// -----

tile.schedule "triangle" {
  // expected-error @below {{cannot pad 'i': the store to %c[i, j] needs its condition}}
  tile.step hoist(loop = "j", before = "i", into = "t", pad = true)
}
func.func @triangle(%a: memref<4xf32>, %c: memref<4x4xf32>) {
  tile.for %i to 4 where %i < 3 {
    tile.for %j to 4 {
      %0 = tile.load %a[%i] : memref<4xf32>
      tile.store %0, %c[%i, %j] : memref<4x4xf32>
    }
  }
  return
}

// -----

// A version's own buffer.
// CHECK-LABEL: @guarded
// CHECK-NEXT: tile.for %reader to 1
// CHECK-NEXT:   tile.for %i to "n" {
// CHECK-NEXT:     tile.load %a[%i]
tile.schedule "guarded" {
  tile.step inline(buffer = "t")
}
func.func @guarded(%a: memref<?xf32, "n">, %b: memref<?xf32, "n">) {
  %t = tile.buffer : memref<?xf32, "n">
  tile.for %short to 1 where 0 > "n - 4" {
    tile.for %p to "n" {
      %0 = tile.load %a[%p] : memref<?xf32, "n">
      tile.store %0, %t[%p] : memref<?xf32, "n">
    }
  }
  tile.for %reader to 1 where 0 > "n - 4" {
    tile.for %i to "n" {
      %1 = tile.load %t[%i] : memref<?xf32, "n">
      tile.store %1, %b[%i] : memref<?xf32, "n">
    }
  }
  return
}

// -----

tile.schedule "guarded" {
  // expected-error @below {{cannot inline %t: the load from %t[i] runs also when nothing was stored}}
  tile.step inline(buffer = "t")
}
func.func @guarded(%a: memref<?xf32, "n">, %b: memref<?xf32, "n">) {
  %t = tile.buffer : memref<?xf32, "n">
  tile.for %short to 1 where 0 > "n - 4" {
    tile.for %p to "n" {
      %0 = tile.load %a[%p] : memref<?xf32, "n">
      tile.store %0, %t[%p] : memref<?xf32, "n">
    }
  }
  tile.for %reader to 1 where 0 > "n - 8" {
    tile.for %i to "n" {
      %1 = tile.load %t[%i] : memref<?xf32, "n">
      tile.store %1, %b[%i] : memref<?xf32, "n">
    }
  }
  return
}

// -----

// declines: loop-inline
tile.schedule "reverse" {
  // expected-error @below {{cannot inline %t: the store to %a[i] changes what it is computed from}}
  tile.step inline(buffer = "t")
}
func.func @reverse(%a: memref<4xf32>) {
  %t = tile.buffer : memref<4xf32>
  tile.for %p to 4 {
    %0 = tile.load %a[%p] : memref<4xf32>
    tile.store %0, %t[%p] : memref<4xf32>
  }
  tile.for %i to 4 {
    %1 = tile.load %t[3 - %i] : memref<4xf32>
    tile.store %1, %a[%i] : memref<4xf32>
  }
  return
}

// -----

// declines: loop-relabel
tile.schedule "nested" {
  // expected-error @below {{cannot relabel as 'i': a loop around it has that label}}
  tile.step relabel(positions = [2], labels = ["i"])
}
func.func @nested(%a: memref<4xf32>) {
  tile.for %i to 4 {
    tile.for %j to 4 {
      %0 = tile.load %a[%i] : memref<4xf32>
      tile.store add %0, %a[%j] : memref<4xf32>
    }
  }
  return
}
