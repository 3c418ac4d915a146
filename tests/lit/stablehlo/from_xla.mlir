// RUN: hloc translate --to=hlo %s | filecheck %s
// Forms that XLA's own translation writes, and those of older versions.
module {
  // CHECK: ENTRY main
  func.func @main(%x: tensor<2x3xf32>, %t: !mhlo.token) -> tensor<6xf32> {
    // CHECK-NEXT: parameter(0)
    // CHECK-NEXT: token[] parameter(1)
    // CHECK-NEXT: call = f32[2,3] call(x)
    %0 = "stablehlo.async_start"(%x) ({
    ^bb0(%y: tensor<2x3xf32>):
      %sum = "stablehlo.cross-replica-sum"(%y) {replica_groups = dense<> : tensor<0x0xi64>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
      stablehlo.return %sum : tensor<2x3xf32>
    }) : (tensor<2x3xf32>) -> !stablehlo.future<tensor<2x3xf32>>
    %1 = "stablehlo.async_done"(%0) : (!stablehlo.future<tensor<2x3xf32>>) -> tensor<2x3xf32>
    // CHECK-NEXT: add-dependency(call, t)
    %2 = mhlo.add_dependency %1, %t : (tensor<2x3xf32>, !mhlo.token) -> tensor<2x3xf32>
    // CHECK-NEXT: erf(
    %3 = stablehlo.custom_call @mhlo.erf(%2) {mhlo.attributes = {}} : (tensor<2x3xf32>) -> tensor<2x3xf32>
    // CHECK-NEXT: compare({{.*}}), direction=GE, type=TOTALORDER
    %4 = "mhlo.compare"(%3, %x) {comparison_direction = "GE", compare_type = "TOTALORDER"} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xi1>
    // CHECK-NEXT: slice(x), slice={[0:2], [0:3:2]}
    %5 = "mhlo.slice"(%x) {start_indices = dense<0> : tensor<2xi64>, limit_indices = dense<[2, 3]> : tensor<2xi64>, strides = dense<[1, 2]> : tensor<2xi64>} : (tensor<2x3xf32>) -> tensor<2x2xf32>
    // CHECK-NEXT: topk(x), k=1, largest=false
    %6:2 = mhlo.topk(%x, k = 1, largest = false) : tensor<2x3xf32> -> (tensor<2x1xf32>, tensor<2x1xi32>)
    // CHECK: algorithm=dot_tf32_tf32_f32
    %7 = stablehlo.dot_general %x, %x, batching_dims = [0] x [0], contracting_dims = [1] x [1], algorithm = <lhs_precision_type = tf32, rhs_precision_type = tf32, accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1, allow_imprecise_accumulation = false> : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2xf32>
    // CHECK-NEXT: copy = f32[2,3]{0,1} copy(x)
    // CHECK-NEXT: f32[6] bitcast(copy)
    %8 = mhlo.bitcast %x {result_layout = dense<0> : tensor<1xindex>, source_layout = dense<[0, 1]> : tensor<2xindex>} : (tensor<2x3xf32>) -> tensor<6xf32>
    return %8 : tensor<6xf32>
  }
}
