// RUN: %refusals --check-each -p 'set-target{target=gpu},apply-schedules' | filecheck %s

// fires: loop-group-per-row, loop-on-work-groups, loop-gpu-generic
// CHECK-LABEL: @sums
// CHECK:       tile.for %i to 3 bind workgroup attributes {gpu.threads = 8 : i64} {
// CHECK:         tile.for %j.0.part to 8 bind thread {
// CHECK:           tile.for %j.1 to 4 vector 4 {
// CHECK-LABEL: @copies
// CHECK-NEXT:  tile.for %i to 3 bind workgroup attributes {gpu.threads = 16 : i64} {
// CHECK-NEXT:    tile.for %j to 64 bind thread {
// CHECK-LABEL: @transposes
// CHECK:       tile.for %i.1 to 2 bind thread {
// CHECK-NEXT:    tile.for %j.1 to 2 bind thread {
tile.schedule "sums" {
  tile.step group_per_row(loop = "i", threads = 8, lanes = 4)
}
tile.schedule "copies" {
  tile.step on_work_groups(loops = ["i"], threads = 16)
  // declines: loop-gpu-generic (the nest has marks)
  tile.step gpu_generic()
}
tile.schedule "transposes" {
  tile.step gpu_generic(max_threads = 4, subgroup_threads = 4)
}
func.func @sums(%x: memref<3x64xi32>, %y: memref<3xi32>) {
  tile.for %i to 3 {
    tile.for %j to 64 {
      %0 = tile.load %x[%i, %j] : memref<3x64xi32>
      tile.store add %0, %y[%i] : memref<3xi32>
    }
  }
  return
}
func.func @copies(%x: memref<3x64xi32>, %y: memref<3x64xi32>) {
  tile.for %i to 3 {
    tile.for %j to 64 {
      %0 = tile.load %x[%i, %j] : memref<3x64xi32>
      tile.store %0, %y[%i, %j] : memref<3x64xi32>
    }
  }
  return
}
func.func @transposes(%x: memref<6x4xi32>, %y: memref<4x6xi32>) {
  tile.for %i to 4 {
    tile.for %j to 6 {
      %0 = tile.load %x[%j, %i] : memref<6x4xi32>
      tile.store %0, %y[%i, %j] : memref<4x6xi32>
    }
  }
  return
}

// -----

// declines: loop-group-per-row, loop-on-work-groups
tile.schedule "shifts" {
  // expected-error @below {{cannot bind 'i'}}
  tile.step group_per_row(loop = "i", threads = 8)
}
func.func @shifts(%x: memref<4xi32>) {
  tile.for %i to 3 {
    %0 = tile.load %x[%i] : memref<4xi32>
    tile.store %0, %x[%i + 1] : memref<4xi32>
  }
  return
}

// -----

tile.schedule "shifts" {
  // expected-error @below {{cannot bind 'i'}}
  tile.step on_work_groups(loops = ["i"], threads = 8)
}
func.func @shifts(%x: memref<4xi32>) {
  tile.for %i to 3 {
    %0 = tile.load %x[%i] : memref<4xi32>
    tile.store %0, %x[%i + 1] : memref<4xi32>
  }
  return
}
