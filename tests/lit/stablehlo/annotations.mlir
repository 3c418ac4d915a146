// RUN: hloc translate --to=hlo %s | filecheck %s
// RUN: hloc translate --to=stablehlo %s | hloc translate --to=hlo - | filecheck %s
// CHECK: HloModule marked
// CHECK-SAME: input_output_alias={ {1}: (0, {}, may-alias), {0}: (1, {}, may-alias) }
// CHECK-SAME: replica_count=2, num_partitions=1
#file = loc("model.py":3:1 to :9)
#name = loc("block/\22out\22"(#file))
"builtin.module"() <{sym_name = "marked"}> ({
  "func.func"() <{function_type = (tensor<2xf32>, tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>), sym_name = "forward", arg_attrs = [
    // CHECK: parameter(0), metadata={op_name="x"}, sharding={replicated}
    {mhlo.sharding = "{replicated}", tf.aliasing_output = 1 : i32},
    // CHECK: parameter(1), metadata={{[{](op_name="y"|source_file="model.py" source_line=3)}}}, origin={{[{][{]}}"t" {1,0}}}
    {jax.buffer_donor = true, mhlo.original_value = #mhlo.original_value<false, [<[], <"t", [1, 0]>>]>}]}> ({
  ^bb0(%x: tensor<2xf32> loc("x"), %y: tensor<2xf32> loc(#file)):
    // CHECK: add({{.*}}), metadata={op_name="block/\"out\"" source_file="model.py" source_line=3}, frontend_attributes={group="a\"b"}
    %0 = mhlo.add %x, %y {mhlo.frontend_attributes = {group = "a\22b"}} : tensor<2xf32> loc(#name)
    // CHECK: custom_call_target="my.kernel", custom_call_has_side_effect=true, backend_config={{.*}}size = 3 : i64
    // CHECK-SAME: metadata={op_name="later" source_file="model.py" source_line=3}
    // CHECK-SAME: origin={({"a"}, {})}
    %1:2 = stablehlo.custom_call @"my.kernel"(%0) {has_side_effect = true, mhlo.backend_config = {size = 3 : i64}, mhlo.original_value = #mhlo.original_value<false, [<[0], <"a", []>>, <[1], none>]>} : (tensor<2xf32>) -> (tensor<2xf32>, tensor<2xf32>) loc(fused[#later, #file])
    // CHECK: custom_call_target="check.expect_almost_eq", custom_call_has_side_effect=true, backend_config={{.*}}tolerance = 0.25
    check.expect_almost_eq %x, %y, tolerance = 0.25 : tensor<2xf32>
    "func.return"(%1#0, %1#1) : (tensor<2xf32>, tensor<2xf32>) -> ()
  }) : () -> ()
}) {mhlo.num_partitions = 1 : i32, mhlo.num_replicas = 2 : i32} : () -> ()
#later = loc("later")
