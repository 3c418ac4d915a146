// RUN: hlorun %s --platform=interpreter
// RUN: hloc translate --to=stablehlo %s | hlorun - --platform=interpreter
// RUN: hloc translate --to=hlo %s | hlorun - --platform=interpreter
// Regions use values from outside, at any depth.
func.func @main() {
  %two = stablehlo.constant dense<2> : tensor<i32>
  %zero = stablehlo.subtract %two, %two : tensor<i32>
  %four = stablehlo.add %two, %two : tensor<i32>
  %steps = stablehlo.iota dim = 0 : tensor<3xi32>
  %start = stablehlo.constant dense<1> : tensor<3xi32>
  %end:2 = stablehlo.while(%i = %zero, %x = %start) : tensor<i32>, tensor<3xi32> attributes {note = "only the condition uses %four"}
  cond {
    %more = stablehlo.compare LT, %i, %four : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = "stablehlo.case"(%i) ({
      stablehlo.return %x : tensor<3xi32>
    }, {
      %sum = stablehlo.add %x, %start : tensor<3xi32>
      stablehlo.return %sum : tensor<3xi32>
    }, {
      %sum = stablehlo.add %x, %steps : tensor<3xi32>
      stablehlo.return %sum : tensor<3xi32>
    }) : (tensor<i32>) -> tensor<3xi32>
    %one = stablehlo.constant dense<1> : tensor<i32>
    %j = stablehlo.add %i, %one : tensor<i32>
    stablehlo.return %j, %next : tensor<i32>, tensor<3xi32>
  }
  check.expect_eq_const %end#1, dense<[2, 4, 6]> : tensor<3xi32>

  %power = "stablehlo.while"(%two) ({
  ^bb0(%x: tensor<i32>):
    %more = stablehlo.compare LE, %x, %end#0 : (tensor<i32>, tensor<i32>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  }, {
  ^bb0(%x: tensor<i32>):
    %square = stablehlo.multiply %x, %x : tensor<i32>
    stablehlo.return %square : tensor<i32>
  }) : (tensor<i32>) -> tensor<i32>
  check.expect_eq_const %power, dense<16> : tensor<i32>

  %no = stablehlo.constant dense<false> : tensor<i1>
  %first, %second = "stablehlo.if"(%no) ({
    stablehlo.return %zero, %zero : tensor<i32>, tensor<i32>
  }, {
    stablehlo.return %power, %two : tensor<i32>, tensor<i32>
  }) : (tensor<i1>) -> (tensor<i32>, tensor<i32>)
  check.expect_eq %first, %power : tensor<i32>

  %doubled = "stablehlo.map"(%steps) ({
  ^bb0(%x: tensor<i32>):
    %product = stablehlo.multiply %x, %two : tensor<i32>
    stablehlo.return %product : tensor<i32>
  }) {dimensions = array<i64: 0>} : (tensor<3xi32>) -> tensor<3xi32>
  check.expect_eq_const %doubled, dense<[0, 2, 4]> : tensor<3xi32>

  // A pretty reducer pairs its arguments by input.
  %both:2 = stablehlo.reduce(%doubled init: %zero), (%steps init: %zero) across dimensions = [0] : (tensor<3xi32>, tensor<3xi32>, tensor<i32>, tensor<i32>) -> (tensor<i32>, tensor<i32>)
   reducer(%a: tensor<i32>, %b: tensor<i32>) (%c: tensor<i32>, %d: tensor<i32>) {
    %sum = stablehlo.add %a, %b : tensor<i32>
    %most = stablehlo.maximum %c, %d : tensor<i32>
    stablehlo.return %sum, %most : tensor<i32>, tensor<i32>
  }
  check.expect_eq_const %both#0, dense<6> : tensor<i32>
  check.expect_eq %both#1, %second : tensor<i32>
  return
}
