// RUN: not tegula-opt %s --split-input-file 2>&1 | filecheck %s
// RUN: not tegula-opt %s --split-input-file --verify-diagnostics 2>&1 | filecheck %s --check-prefix VERIFY

// Each part gets its own message, with the line that it has in the file.

func.func @f(%x: tensor<2xf32>) {
  %y = ccuo.exp %x tensor<2xf32>
}
// CHECK:      diagnostics.mlir:7:20: error: Expected ':' and the operator's type
// CHECK-NEXT:   %y = ccuo.exp %x tensor<2xf32>
// CHECK-NEXT:                    ^
// VERIFY:     diagnostics.mlir:7:20: error: unexpected error: Expected ':'

// -----

// expected-error @+1 {{it is fine}}
func.func private @fine()
// VERIFY: diagnostics.mlir:16: error: expected error "it is fine" was not produced

// -----

func.func @g() -> i32 {
  return
}
// CHECK:     diagnostics.mlir:23:3: error: 'func.return' is invalid: Expected arguments to have the same types
// CHECK-NOT: Traceback
