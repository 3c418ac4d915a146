// RUN: hloc translate --to=hlo %s | filecheck %s
// RUN: hloc translate --to=stablehlo %s | hloc translate --to=hlo - | filecheck %s
func.func @main() {
  // CHECK: f32[4] constant({-0, -inf, 0.1, 1.4013e-45})
  %0 = stablehlo.constant dense<[-0.0, 0xFF800000, 1.000000e-01, 0x00000001]> : tensor<4xf32>
  // CHECK: f64[] constant(0.30000000000000004)
  %1 = stablehlo.constant dense<0.30000000000000004> : tensor<f64>
  // CHECK: s8[3] constant({-128, -1, 16})
  %2 = stablehlo.constant dense<[-128, 255, 0x10]> : tensor<3xi8>
  // CHECK: u64[] constant(18446744073709551615)
  %3 = "stablehlo.constant"() <{value = dense<18446744073709551615> : tensor<ui64>}> : () -> tensor<ui64>
  // CHECK: c64[2] constant({(1, -2), (inf, 0)})
  %4 = stablehlo.constant dense<[(1.0, -2.0), (0x7F800000, 0.0)]> : tensor<2xcomplex<f32>>
  // CHECK: bf16[2] constant({1, -2})
  %5 = stablehlo.constant dense<"0x803F00C0"> : tensor<2xbf16>
  // CHECK: [[ONE:[a-z.0-9]+]] = s16[] constant(258)
  // CHECK-NEXT: s16[1000000,1000000] broadcast([[ONE]])
  %6 = stablehlo.constant dense<"0x0201"> : tensor<1000000x1000000xi16>
  // CHECK: pred[9] constant({true, false, true, false, false, false, false, false, true})
  %7 = stablehlo.constant dense<"0x0501"> : tensor<9xi1>
  // CHECK: pred[3] constant({false, true, true})
  %8 = stablehlo.constant dense<"0x000101"> : tensor<3xi1>
  // CHECK: f32[2,0] constant(
  %9 = stablehlo.constant dense<> : tensor<2x0xf32>
  // CHECK: s32[2] constant({7, -1})
  %10 = stablehlo.constant dense_resource<weights.0> : tensor<2xi32>
  // CHECK: f32[8] constant({...})
  %11 = stablehlo.constant dense_resource<__elided__> : tensor<8xf32>
  return
}

{-#
  dialect_resources: {
    builtin: {
      weights.0: "0x0400000007000000FFFFFFFF"
    }
  }
#-}
