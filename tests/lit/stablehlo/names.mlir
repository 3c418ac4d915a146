// RUN: hloc translate --to=hlo %s | filecheck %s
// Names that MLIR allows and XLA refuses are respelled.
func.func @main(%f32: tensor<f32>, %buffer: tensor<f32>) -> tensor<f32> {
  // CHECK: a_call__ {
  // CHECK: token_ = token[] after-all()
  // CHECK: call(f32_, buffer_), to_apply=a_call__
  %token = stablehlo.create_token : !stablehlo.token
  %0 = call @__call__(%f32, %buffer) : (tensor<f32>, tensor<f32>) -> tensor<f32>
  return %0 : tensor<f32>
}

func.func private @__call__(%x: tensor<f32>, %y: tensor<f32>) -> tensor<f32> {
  return %y : tensor<f32>
}
