"""Each kind of token in turn is made longer than the scanners' buffers, which must not change the answer."""

import numpy as np
from harness import execute

LENGTH = 100_000
HLO = """HloModule m{word}, unknown={word}
FileNames
1 "{word}"

first{word} {{ a = f32[2] parameter(0) ROOT b = f32[2] negate(a) }}
ENTRY main{word} {{ // {word}
  x{word} = f32[{space}2]{{{space}0}} parameter({zeros}0), metadata={{op_name="{word}"}} /* {word} */
  k = f32[2] constant({{{space}1.{zeros}, 2}}), backend_config="{word}", frontend_attributes={{{word}='{word}'}}
  y = f32[2] call(%x{word}), to_apply=first{word}, unknown={{{items}}}{space}
  ROOT z = f32[2] add(y, k)
}}"""
STABLEHLO = """#location{word} = loc("{word}")
module @m{word} attributes {{a.{word} = "{word}", list = [{items}]}} {{ // {word}
  func.func @main(%x{word}: tensor<{zeros}2xf32>) -> tensor<2xf32> {{{space}
    %k = stablehlo.constant dense<[{space}1.{zeros}, 2.0]> : tensor<2xf32> loc(#location{word})
    %z = stablehlo.subtract %k, %x{word} : tensor<2xf32>
    return %z : tensor<2xf32>
  }}
}}"""
PARTS = {"word": "w", "space": " ", "zeros": "0", "items": "1, "}

for template in (HLO, STABLEHLO):
    for stretched in PARTS:
        parts = {name: text * (LENGTH if name == stretched else 1) for name, text in PARTS.items()}
        (result,) = execute(template.format(**parts | {"items": parts["items"] + "1"}), [np.float32([5, 7])])
        assert list(result) == [-4, -5], (stretched, result)
