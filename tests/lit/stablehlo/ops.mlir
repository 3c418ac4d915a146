// RUN: hlorun %s --platform=interpreter
// RUN: hloc translate --to=stablehlo %s | hlorun - --platform=interpreter
// RUN: hloc translate --to=hlo %s | hlorun - --platform=interpreter
// RUN: sed "s/dense<300>/dense<44>/" %s | not hlorun - --platform=interpreter 2>&1 | filecheck %s
// CHECK: error: {{.*}}expect_eq
// Ops that HLO spells differently give the values that their definitions do.
func.func @main() {
  %m = stablehlo.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
  %v = stablehlo.constant dense<[1, 10, 100]> : tensor<3xi32>
  %zero = stablehlo.constant dense<0> : tensor<i32>

  %dot = stablehlo.dot %m, %v, precision = [HIGH, DEFAULT] : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<2xi32>
  check.expect_eq_const %dot, dense<[321, 654]> : tensor<2xi32>
  %gram = stablehlo.einsum %m, %m, config = "ab,cb->ca" : (tensor<2x3xi32>, tensor<2x3xi32>) -> tensor<2x2xi32>
  check.expect_eq_const %gram, dense<[[14, 32], [32, 77]]> : tensor<2x2xi32>
  %batch = "stablehlo.einsum"(%m, %v) {einsum_config = "ab,b->b"} : (tensor<2x3xi32>, tensor<3xi32>) -> tensor<3xi32>
  check.expect_eq_const %batch, dense<[5, 70, 900]> : tensor<3xi32>
  %turned = "stablehlo.unary_einsum"(%m) {einsum_config = "ab->ba"} : (tensor<2x3xi32>) -> tensor<3x2xi32>
  check.expect_eq_const %turned, dense<[[1, 4], [2, 5], [3, 6]]> : tensor<3x2xi32>

  %picks = stablehlo.constant dense<[[2, 0], [1, 1]]> : tensor<2x2xi32>
  %each = "stablehlo.torch_index_select"(%m, %picks) {dim = 1 : i64, batch_dims = 1 : i64} : (tensor<2x3xi32>, tensor<2x2xi32>) -> tensor<2x2xi32>
  check.expect_eq_const %each, dense<[[3, 1], [5, 5]]> : tensor<2x2xi32>
  %all = "stablehlo.torch_index_select"(%m, %picks) {dim = 1 : i64, batch_dims = 0 : i64} : (tensor<2x3xi32>, tensor<2x2xi32>) -> tensor<2x2x2xi32>
  check.expect_eq_const %all, dense<[[[3, 1], [2, 2]], [[6, 4], [5, 5]]]> : tensor<2x2x2xi32>

  %rows = stablehlo.broadcast %v, sizes = [2] : (tensor<3xi32>) -> tensor<2x3xi32>
  check.expect_eq_const %rows, dense<[[1, 10, 100], [1, 10, 100]]> : tensor<2x3xi32>
  %column = stablehlo.slice %m [0:2, 1:3:2] : (tensor<2x3xi32>) -> tensor<2x1xi32>
  %stretched = stablehlo.broadcast_in_dim %column, dims = [1, 0] : (tensor<2x1xi32>) -> tensor<3x2xi32>
  check.expect_eq_const %stretched, dense<[[2, 5], [2, 5], [2, 5]]> : tensor<3x2xi32>
  %outer = chlo.broadcast_multiply %column, %v : (tensor<2x1xi32>, tensor<3xi32>) -> tensor<2x3xi32>
  check.expect_eq_const %outer, dense<[[2, 20, 200], [5, 50, 500]]> : tensor<2x3xi32>
  %above = chlo.broadcast_compare %outer, %dot {broadcast_dimensions = array<i64: 0>, comparison_direction = #chlo<comparison_direction LT>} : (tensor<2x3xi32>, tensor<2xi32>) -> tensor<2x3xi1>
  check.expect_eq_const %above, dense<true> : tensor<2x3xi1>
  %five = stablehlo.constant dense<5> : tensor<i32>
  %clamped = stablehlo.clamp %zero, %v, %five : (tensor<i32>, tensor<3xi32>, tensor<i32>) -> tensor<3xi32>
  check.expect_eq_const %clamped, dense<[1, 5, 5]> : tensor<3xi32>

  %one = stablehlo.constant dense<1> : tensor<1xi64>
  %none = stablehlo.constant dense<0> : tensor<1xi64>
  %three = stablehlo.constant dense<3> : tensor<1xi64>
  %padded = stablehlo.dynamic_pad %v, %zero, %one, %none, %one : (tensor<3xi32>, tensor<i32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<6xi32>
  check.expect_eq_const %padded, dense<[0, 1, 0, 10, 0, 100]> : tensor<6xi32>
  %tail = stablehlo.real_dynamic_slice %v, %one, %three, %one : (tensor<3xi32>, tensor<1xi64>, tensor<1xi64>, tensor<1xi64>) -> tensor<2xi32>
  check.expect_eq_const %tail, dense<[10, 100]> : tensor<2xi32>
  %count = stablehlo.dynamic_iota %three, dim = 0 : (tensor<1xi64>) -> tensor<3xi32>
  check.expect_eq_const %count, dense<[0, 1, 2]> : tensor<3xi32>
  %sizes = stablehlo.constant dense<[1, 3, 1]> : tensor<3xi64>
  %signal = stablehlo.dynamic_reshape %v, %sizes : (tensor<3xi32>, tensor<3xi64>) -> tensor<1x3x1xi32>
  %taps = stablehlo.constant dense<[[[1]], [[2]]]> : tensor<2x1x1xi32>
  %edges = stablehlo.constant dense<[[1, 0]]> : tensor<1x2xi64>
  %filtered = "stablehlo.dynamic_conv"(%signal, %taps, %edges) {dimension_numbers = #stablehlo.conv<[b, 0, f]x[0, i, o]->[b, 0, f]>, feature_group_count = 1 : i64, batch_group_count = 1 : i64} : (tensor<1x3x1xi32>, tensor<2x1x1xi32>, tensor<1x2xi64>) -> tensor<1x3x1xi32>
  check.expect_eq_const %filtered, dense<[[[2], [21], [210]]]> : tensor<1x3x1xi32>
  %mirrored = stablehlo.convolution(%signal, %taps) dim_numbers = [b, 0, f]x[0, i, o]->[b, f, 0], window = {stride = [2], pad = [[1, 0]], reverse = [true]} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : (tensor<1x3x1xi32>, tensor<2x1x1xi32>) -> tensor<1x1x2xi32>
  check.expect_eq_const %mirrored, dense<[[[1, 120]]]> : tensor<1x1x2xi32>

  // The sum overflows the input's type, but not the body's.
  %bytes = stablehlo.constant dense<100> : tensor<3xi8>
  %start = stablehlo.constant dense<0> : tensor<i8>
  %wide = "stablehlo.reduce"(%bytes, %start) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %sum = stablehlo.add %a, %b : tensor<i32>
    "stablehlo.return"(%sum) : (tensor<i32>) -> ()
  }) {dimensions = array<i64: 0>} : (tensor<3xi8>, tensor<i8>) -> tensor<i32>
  check.expect_eq_const %wide, dense<300> : tensor<i32>
  %twice = stablehlo.constant dense<0> : tensor<3x1xi32>
  %scattered = "stablehlo.scatter"(%bytes, %twice, %bytes) ({
  ^bb0(%a: tensor<i16>, %b: tensor<i16>):
    %sum = stablehlo.add %a, %b : tensor<i16>
    stablehlo.return %sum : tensor<i16>
  }) {scatter_dimension_numbers = #stablehlo.scatter<inserted_window_dims = [0], scatter_dims_to_operand_dims = [0], index_vector_dim = 1>} : (tensor<3xi8>, tensor<3x1xi32>, tensor<3xi8>) -> tensor<3xi16>
  check.expect_eq_const %scattered, dense<[400, 100, 100]> : tensor<3xi16>

  %sorted = "stablehlo.sort"(%m) ({
  ^bb0(%a: tensor<i32>, %b: tensor<i32>):
    %after = stablehlo.compare GT, %a, %b, SIGNED : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %after : tensor<i1>
  }) : (tensor<2x3xi32>) -> tensor<2x3xi32>
  check.expect_eq_const %sorted, dense<[[3, 2, 1], [6, 5, 4]]> : tensor<2x3xi32>
  %best:2 = stablehlo.custom_call @ApproxTopK(%v, %count, %zero, %zero) {called_computations = [@greater], mhlo.backend_config = {reduction_dim = 0 : i64, top_k = 2 : i64}} : (tensor<3xi32>, tensor<3xi32>, tensor<i32>, tensor<i32>) -> (tensor<2xi32>, tensor<2xi32>)
  check.expect_eq_const %best#1, dense<[2, 1]> : tensor<2xi32>
  %values, %places = chlo.top_k(%v, k = 2) : tensor<3xi32> -> (tensor<2xi32>, tensor<2xi32>)
  check.expect_eq %values, %best#0 : tensor<2xi32>

  %token = stablehlo.create_token : !stablehlo.token
  %pair = stablehlo.tuple %token, %v : tuple<!stablehlo.token, tensor<3xi32>>
  %second = stablehlo.get_tuple_element %pair[1] : (tuple<!stablehlo.token, tensor<3xi32>>) -> tensor<3xi32>
  %kept:2 = stablehlo.optimization_barrier %zero, %second : tensor<i32>, tensor<3xi32>
  check.expect_eq %kept#1, %v : tensor<3xi32>
  return
}

func.func private @greater(%a: tensor<i32>, %b: tensor<i32>, %i: tensor<i32>, %j: tensor<i32>) -> tensor<i1> {
  %0 = stablehlo.compare GT, %a, %b : (tensor<i32>, tensor<i32>) -> tensor<i1>
  return %0 : tensor<i1>
}
