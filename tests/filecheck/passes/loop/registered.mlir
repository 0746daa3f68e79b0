// RUN: tegula-opt %s --load "%/S/registered.py" -p declare-schedules | filecheck %s --check-prefix DECLARED
// RUN: tegula-opt %s --load "%/S/registered.py" -p ccuo-to-tile,write-schedules -o %t
// RUN: filecheck %s --check-prefix WRITTEN < %t
// RUN: tegula-opt %t -p declare-schedules,apply-schedules | filecheck %s

// fires: declare-schedules, write-schedules
// DECLARED: tegula.schedules = [{subject = "softmax", device = "cpu", schedule = "narrow-{{[0-9a-f]+}}", space = {width = [4 : i64, 8 : i64]}}]
// WRITTEN:      tile.schedule "@softmax" {
// WRITTEN-NEXT:   tile.step vectorize(loop = "k", width = 4, reassociate = true)
// WRITTEN-NEXT: }
// declines: write-schedules (the function returns None for the short rows)
// WRITTEN-NOT:  tile.schedule
// declines: declare-schedules (the last run has not loaded the file)
// CHECK-NOT: tegula.schedules
// CHECK:     func.func private @softmax({{.*}}task.tier = 3
// CHECK:       tile.for %k to 16 vector 4
// CHECK:     func.func private @softmax
// CHECK-NOT: vector
func.func @main(%a: tensor<2x16xf32>, %b: tensor<2x3xf32>) -> (tensor<2x16xf32>, tensor<2x3xf32>) {
  %x = ccuo.softmax %a {axis = 1} : tensor<2x16xf32>
  %y = ccuo.softmax %b {axis = 1} : tensor<2x3xf32>
  return %x, %y : tensor<2x16xf32>, tensor<2x3xf32>
}
