"""random_loops.py FIRST COUNT: prints seeded cases for loop_cases.py. They work on integers, so results are exact.

Most of their ops keep to a lane and a few cross lanes, and nothing tells the compiler which.
"""

import random
import sys


def shape(sizes):
    return f"s32[{','.join(map(str, sizes))}]"


def braces(numbers):
    return f"{{{','.join(map(str, numbers))}}}"


class Case:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.lines = []
        self.sizes = {}
        self.lanes = self.random.choice([1, 3, 7, 33, 67, 67, 130])

    def add(self, sizes, text):
        name = f"v{len(self.sizes)}"
        self.sizes[name] = list(sizes)
        self.lines.append(f"{name} = {shape(sizes)} {text}")
        return name

    def axis(self, x):
        across = self.random.random() < 0.2
        return self.random.choice([d for d in (0, 1) if (self.sizes[x][d] == self.lanes) == across] or [0])

    def resized(self, x, axis, size):
        return [size if d == axis else old for d, old in enumerate(self.sizes[x])]

    def window(self, x, axis, start, size):
        ranges = [f"[{start}:{start + size}]" if d == axis else f"[0:{n}]" for d, n in enumerate(self.sizes[x])]
        return self.add(self.resized(x, axis, size), f"slice({x}), slice={{{','.join(ranges)}}}")

    def padded(self, x, axis, low, high, interior=0):
        size = low + high + (self.sizes[x][axis] - 1) * (interior + 1) + 1
        padding = "x".join(f"{low}_{high}_{interior}" if d == axis else "0_0_0" for d in (0, 1))
        return self.add(self.resized(x, axis, size), f"pad({x}, i), padding={padding}")

    def transposed(self, x):
        return self.add(self.sizes[x][::-1], f"transpose({x}), dimensions={{1,0}}")

    def fitted(self, x, sizes):
        if (self.sizes[x][0] == self.lanes) != (sizes[0] == self.lanes):
            x = self.transposed(x)
        for axis, size in enumerate(sizes):
            spare = self.sizes[x][axis] - size
            split = self.random.randint(0, abs(spare))
            x = self.window(x, axis, split, size) if spare >= 0 else self.padded(x, axis, split, -spare - split)
        return x

    def step(self, x, y):
        axis, sizes, kind = self.axis(x), self.sizes[x], self.random.randrange(12)
        match kind:
            case 0:
                return self.transposed(x)
            case 1:
                return self.add(sizes, f"reverse({x}), dimensions={{{axis}}}")
            case 2:
                parts = [x, self.fitted(y, self.resized(x, axis, 1))] * self.random.randint(1, 2)
                whole = self.resized(x, axis, (sizes[axis] + 1) * len(parts) // 2)
                return self.add(whole, f"concatenate({', '.join(parts)}), dimensions={{{axis}}}")
            case 3:
                return self.padded(x, axis, 1, 0, 1)
            case 4:
                total = self.add([sizes[1 - axis]], f"reduce({x}, zero), dimensions={{{axis}}}, to_apply=add_s32")
                return self.add(sizes, f"broadcast({total}), dimensions={{{1 - axis}}}")
            case 5 if self.random.random() < 0.3:
                return self.add(sizes[::-1], f"reshape({x})")
            case 6:
                row = self.add([1, *self.sizes["x"]], f"dynamic-slice(xs, i, zero, zero), {self.row_sizes()}")
                y = self.add(self.sizes["x"], f"reshape({row})")
            case 7:
                y = self.add(sizes, f"iota(), iota_dimension={self.random.randrange(2)}")
        return self.add(sizes, f"{self.random.choice(['add', 'multiply', 'xor'])}({x}, {self.fitted(y, sizes)})")

    def row_sizes(self):
        return f"dynamic_slice_sizes={braces([1, *self.sizes['x']])}"

    def text(self):
        for name in "xy":
            self.sizes[name] = self.random.sample([self.lanes, self.random.randint(1, 4)], 2)
        values = ["x", "y"]
        for _ in range(self.random.randint(2, 9)):
            values.append(self.step(self.random.choice(values[-3:]), self.random.choice(values)))
        nexts = [self.fitted(value, self.sizes[name]) for name, value in zip("xy", values[-2:], strict=True)]
        saved = self.random.choice(values)
        row = self.add([1, *self.sizes[saved]], f"reshape({saved})")
        stack = [5, *(size + (self.random.random() < 0.1) for size in self.sizes[saved])]
        update = self.add(stack, f"dynamic-update-slice(ys, {row}, i, i, zero)")
        states = [f"{name} = {shape(self.sizes[name])} state({value})" for name, value in zip("xy", nexts, strict=True)]
        states += [f"xs = {shape([5, *self.sizes['x']])} state(xs)", f"ys = {shape(stack)} state({update})"]
        return "\n".join(states + self.lines)


first, count = map(int, sys.argv[1:])
for seed in range(first, first + count):
    print(f"== seed_{seed}:\n{Case(seed).text()}\n")
