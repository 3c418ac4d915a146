"""Writes modules of seeded random convolutions: FOLDER FIRST_SEED COUNT TYPE[,TYPE...]."""

import random
import sys
from pathlib import Path

EACH = 4


def shuffled(rng, letters, sizes):
    """Mostly the channels first or last, as real programs have them."""
    (first, second), digits = letters, "".join(map(str, range(len(sizes) - 2)))
    order = rng.choice([first + second + digits, first + digits + second, second + digits + first, None])
    order = order or "".join(rng.sample(letters + digits, len(sizes)))
    return order, ",".join(str(sizes[(letters + digits).index(letter)]) for letter in order)


def convolution(rng, number, element):
    groups = rng.choice([1, 1, 2, 3])
    batched = rng.random() < 0.3
    rows, depth, columns = rng.choice([1, 2, 5]), rng.choice([1, 3, 7]), rng.choice([1, 2, 5, 9])
    spreads = rng.random() < 0.4
    lengths, taps, places, window = [], [], [], {}
    for _ in range(rng.choice([0, 1, 1, 2, 2, 2, 3])):
        while True:
            length, size, dilation = rng.randint(1, 9), rng.randint(1, 5), rng.choice([1, 1, 2, 3])
            base = rng.randint(1, 3) if spreads else 1
            stride = 1 if spreads and rng.random() < 0.8 else rng.randint(1, 3)
            low = rng.randint(-3, 6)
            high = rng.choice([low, low + 1, rng.randint(-3, 6)])
            room = (length - 1) * base + low + high - (size - 1) * dilation
            if 0 <= room < 14:
                break
        lengths.append(length)
        taps.append(size)
        places.append(room // stride + 1)
        fields = {"size": size, "stride": stride, "pad": f"{low}_{high}", "lhs_dilate": base, "rhs_dilate": dilation}
        for name, value in (fields | {"rhs_reversal": int(rng.random() < 0.3)}).items():
            window.setdefault(name, []).append(str(value))
    left = shuffled(rng, "bf", ([groups * rows, depth] if batched else [rows, groups * depth]) + lengths)
    right = shuffled(rng, "oi", [groups * columns, depth, *taps])
    result = shuffled(rng, "bf", [rows, groups * columns, *places])
    shape = f"{element}[{result[1]}]"
    return shape, (
        f"  x{number} = {element}[{left[1]}] parameter({2 * number})\n"
        f"  w{number} = {element}[{right[1]}] parameter({2 * number + 1})\n"
        f"  y{number} = {shape} convolution(x{number}, w{number}), dim_labels={left[0]}_{right[0]}->{result[0]}, "
        f"window={{{' '.join(name + '=' + 'x'.join(values) for name, values in window.items())}}}, "
        f"{'batch' if batched else 'feature'}_group_count={groups}\n"
    )


folder, first_seed, count, types = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]), sys.argv[4].split(",")
folder.mkdir(parents=True, exist_ok=True)
for seed in range(first_seed, first_seed + count):
    generator = random.Random(seed)
    shapes, texts = zip(*(convolution(generator, i, types[seed % len(types)]) for i in range(EACH)), strict=True)
    root = f"  ROOT all = ({', '.join(shapes)}) tuple({', '.join(f'y{i}' for i in range(EACH))})\n"
    (folder / f"{seed}.hlo").write_text(f"HloModule m\nENTRY main {{\n{''.join(texts)}{root}}}\n")
