"""kernel_cases.py FILE PREFIX HLORUN...: checks the launches and the values of each case in FILE.

A case starts with a line `== name: launches [tuned] [candidates] [--flag]...` and is the body of an entry computation,
which may use the scalar computations below. `launches` are the kinds of its launches, in any order. Its values must
match the interpreter's, and with `candidates` in every configuration. On the simulator a `tuned` case must also make
16-byte accesses, coalesce, and avoid bank conflicts.
"""

import re
import subprocess
import sys
from pathlib import Path

from candidates import candidates

SCALAR_COMPUTATIONS = (
    "".join(
        f"{op}_{kind} {{\n a = {kind}[] parameter(0)\n b = {kind}[] parameter(1)\n ROOT c = {kind}[] {op}(a, b)\n}}\n"
        for op in ("add", "maximum", "multiply", "subtract")
        for kind in ("f32", "f16", "bf16", "f64", "s32", "u32", "s8")
    )
    + """
second_s32 {
  a = s32[] parameter(0)
  ROOT b = s32[] parameter(1)
}
argmax {
  a = f32[] parameter(0)
  i = s32[] parameter(1)
  b = f32[] parameter(2)
  j = s32[] parameter(3)
  greater = pred[] compare(a, b), direction=GT
  not_a_number = pred[] compare(a, a), direction=NE
  wins = pred[] or(greater, not_a_number)
  equal = pred[] compare(a, b), direction=EQ
  earlier = pred[] compare(i, j), direction=LT
  first = pred[] select(equal, earlier, wins)
  value = f32[] select(first, a, b)
  place = s32[] select(first, i, j)
  ROOT both = (f32[], s32[]) tuple(value, place)
}
less_f32_s32 {
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  i = s32[] parameter(2)
  j = s32[] parameter(3)
  ROOT less = pred[] compare(a, b), direction=LT
}
"""
)


def run(command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_counters(profile):
    rows = re.findall(r"^\S+ +kernel +\d+ +\d+ +\d+ +(\d+)%.*% +([\d.]+) +(\d+)  ", profile, re.MULTILINE)
    assert rows, profile
    for wide, sectors, conflicts in rows:
        assert int(wide) >= 95 and float(sectors) <= 1.1 and conflicts == "0", profile


def check(words, body, module, hlorun):
    flags = [word for word in words if word.startswith("--")]
    wanted = [word for word in words if word not in flags and word not in ("tuned", "candidates")]
    module.write_text(f"HloModule case\n{SCALAR_COMPUTATIONS}ENTRY main {{\n{body}}}\n")
    plan = run(["hloc", "compile", module, "--emit=plan", *flags])
    kinds = [a or b for a, b in re.findall(r"^\s*\S+: (?:kernel ([a-z]+)_\d|(\w+))", plan, re.MULTILINE)]
    assert sorted(kinds) == sorted(wanted), plan
    tuned = "tuned" in words and "--platform=sim" in hlorun
    said = run([*hlorun, module, "--reference_platform=interpreter", *flags, *["--profile"] * tuned])
    if tuned:
        check_counters(said)
    for flag in candidates(module, *flags) if "candidates" in words else ():
        run([*hlorun, module, "--reference_platform=interpreter", *flags, flag])


def main():
    parts = re.split(r"^== (\w+):(.*)\n", Path(sys.argv[1]).read_text(), flags=re.MULTILINE)
    assert len(parts) > 1, "no cases"
    failures = []
    for name, header, body in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        try:
            check(header.split(), body, Path(f"{sys.argv[2]}.{name}.hlo"), sys.argv[3:])
        except AssertionError as error:
            failures.append(f"{name}: {error}")
    sys.exit("\n".join(failures) or None)


main()
