// Every part of a divided test file runs, and a failure keeps its line. Other commands say that they take the first.
// RUN: not %run %s 2>&1 | filecheck %s
// RUN: sed 's/dense<3>/dense<1>/; s/dense<4>/dense<1>/' %s | %run -
// RUN: not %run %s --output=%t.npz 2>&1 | filecheck %s --check-prefix=OUTPUT
// RUN: sed 's/@same/@other/; /^func.func @other/,$d' %s > %t.mlir && echo 'func.func @last() { return }' >> %t.mlir
// RUN: hloc verify %t.mlir 2>&1 | filecheck %s --check-prefix=FIRST
// CHECK: parts.mlir:25:3: error: check.expect_eq failed {{.*}} is 1 but 3 is expected
// CHECK: parts.mlir:33:3: error: check.expect_eq failed {{.*}} is 1 but 4 is expected
// CHECK: error: 2 of the 3 modules in '{{.*}}parts.mlir' failed
// OUTPUT: error: --output, --expected, --stats and --dump-to take one module, and '{{.*}}parts.mlir' has several
// FIRST: warning: there is no @main, so the first public function is the one to run

// -----

func.func @passes() {
  %0 = stablehlo.constant dense<1> : tensor<i32>
  check.expect_eq_const %0, dense<1> : tensor<i32>
  return
}

// -----

func.func @same() {
  %0 = stablehlo.constant dense<1> : tensor<i32>
  check.expect_eq_const %0, dense<3> : tensor<i32>
  return
}

// -----

func.func @same() {
  %0 = stablehlo.constant dense<1> : tensor<i32>
  check.expect_eq_const %0, dense<4> : tensor<i32>
  return
}
