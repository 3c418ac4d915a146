"""loop_cases.py FILE PREFIX HLORUN...: checks the launches and the values of each loop in FILE, and lists its launches.

A case starts with a line `== name: [kind=count]...`, where `step.kind` counts launches inside a loop of the plan.
The rest is a loop's body. `x = SHAPE state(y)` is an argument and a result that becomes y at each step. The s32 `i`
counts five steps, unless lines that start with `?` give a condition. Lines that start with `|` are other computations.
"""

import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

STATE = re.compile(r"(\w+) = (\S+) state\((\w+)\)")
FIVE_STEPS = ["five = s32[] constant(5)", "ROOT go = pred[] compare(i, five), direction=LT"]
SUMS = "".join(
    f"add_{kind} {{\n a = {kind}[] parameter(0)\n b = {kind}[] parameter(1)\n ROOT c = {kind}[] add(a, b)\n}}\n"
    for kind in ("f32", "s32")
)


def module_text(case):
    lines = [line for line in case.splitlines() if line and not line.startswith("//")]
    names, shapes, nexts = zip(("i", "s32[]", "next"), *STATE.findall(case), strict=True)
    whole = f"({', '.join(shapes)})"
    start = [f"all = {whole} parameter(0)", "zero = s32[] constant(0)", "one = s32[] constant(1)"]
    start += [f"{name} = {shapes[n]} get-tuple-element(all), index={n}" for n, name in enumerate(names)]
    body = [line for line in lines if line[0] not in "?|" and not STATE.match(line)]
    parts = {
        "condition": [*start, *([line[1:] for line in lines if line[0] == "?"] or FIVE_STEPS)],
        "body": [*start, "next = s32[] add(i, one)", *body, f"ROOT new = {whole} tuple({', '.join(nexts)})"],
        "ENTRY main": [
            "i = s32[] constant(0)",
            *(f"{name} = {shapes[n + 1]} parameter({n})" for n, name in enumerate(names[1:])),
            f"first = {whole} tuple({', '.join(names)})",
            f"ROOT last = {whole} while(first), condition=condition, body=body",
        ],
    }
    others = "".join(f"{line[1:]}\n" for line in lines if line[0] == "|")
    return f"HloModule case\n{SUMS}{others}" + "".join("\n".join([f"{k} {{", *v, "}\n"]) for k, v in parts.items())


def run(command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and "refused" not in done.stderr, done.stderr
    return done.stdout


def check(wanted, module, hlorun):
    plan = run(["hloc", "compile", module, "--emit=plan"])
    steps = re.findall(r"^( *)\S+: (?:kernel ([a-z]+)_\d|(\w+))", plan, re.MULTILINE)
    kinds = Counter("step." * bool(indent) + (kernel or other) for indent, kernel, other in steps)
    print(module.name, *sorted(kinds))
    for kind, count in re.findall(r"(\S+)=(\d+)", wanted):
        assert kinds[kind] == int(count), f"wanted {count} of {kind} in\n{plan}"
    run([*hlorun, module, "--reference_platform=interpreter", "--precision=highest"])


def main():
    parts = re.split(r"^== (\w+):(.*)\n", Path(sys.argv[1]).read_text(), flags=re.MULTILINE)
    assert len(parts) > 1, "no cases"
    failures = []
    for name, wanted, case in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        module = Path(f"{sys.argv[2]}.{name}.hlo")
        module.write_text(module_text(case))
        try:
            check(wanted, module, sys.argv[3:])
        except AssertionError as error:
            failures.append(f"{name}: {error}")
    sys.exit("\n".join(failures) or None)


main()
