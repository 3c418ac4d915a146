"""chain.py COUNT: prints a module in which each instruction reads the one before, in long runs of each kind."""

import sys

RUNS = [
    ["add(@, y)", "tanh(@)", "multiply(@, @)"],
    ["transpose(@), dimensions={1,0}", "reverse(@), dimensions={0}"],
    ["negate(@)"],
    ["subtract(y, @)", "dot(@, y), lhs_contracting_dims={1}, rhs_contracting_dims={0}", "copy(@)"],
]
count = int(sys.argv[1])
print("HloModule chain\nENTRY main {\n y = f32[8,8] parameter(0)\n v0 = f32[8,8] parameter(1)")
for i in range(count):
    run = RUNS[i * len(RUNS) // count]
    print(f" v{i + 1} = f32[8,8] {run[i % len(run)].replace('@', f'v{i}')}")
print("}")
