// RUN: %refusals -p place-tiles | filecheck %s

// fires: place-tiles
// A core keeps what it asks for, and else takes the first free tile. A ShimTile goes near its cores.
// CHECK-LABEL: @open
// CHECK:       aie.objectfifo @in(%tile.2.0, {%tile.2.2},
// CHECK-NEXT:  aie.objectfifo @on(%tile.2.2, {%tile.0.3},
// CHECK-NOT:   aie.logical_tile
aie.device(npu1) @open {
  %taken = aie.tile(0, 2)
  %shim = aie.logical_tile<ShimNOCTile>(?, ?)
  %first = aie.logical_tile<CoreTile>(2, ?)
  %second = aie.logical_tile<CoreTile>(?, ?)
  aie.objectfifo @in(%shim, {%first}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
  aie.objectfifo @on(%first, {%second}, 2 : i32) : !aie.objectfifo<memref<8xi32>>
}

// -----

// declines: place-tiles (the tile is placed already)
// CHECK-LABEL: @placed
// CHECK-NEXT:    %core = aie.tile(3, 5)
// CHECK-NEXT:  }
aie.device(npu1) @placed {
  %core = aie.tile(3, 5)
}

// -----

// declines: place-tiles (two cores ask for one tile)
aie.device(npu1) {
  %core = aie.tile(0, 2)
  // expected-error @below {{npu1 has no CompTile left for this tile}}
  %other = aie.logical_tile<CoreTile>(0, 2)
}
