"""Fails, naming them, if the first thousand random modules lack some ops of the op table."""

import re
import sys
from pathlib import Path

from generate import random_module

table = (Path(__file__).resolve().parents[2] / "ir/op.h").read_text()
missing = set(re.findall(r'^ +X\(\w+, +"([\w-]+)"', table, re.MULTILINE))
assert "add" in missing
for seed in range(1000):
    missing -= set(re.findall(r" ([a-z][\w-]*)\(", random_module(seed)))
sys.exit(f"the generator never makes {', '.join(sorted(missing))}" if missing else 0)
