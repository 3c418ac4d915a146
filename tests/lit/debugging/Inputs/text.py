import json
import os
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

# What has a meaning in C, DOT, XML, JSON, printf, a path, a terminal or a test file.
ODD = b'../../up*/ "]; extra -> node; \\N &lt; <b> %s%n \x1b[2J\n#error marker // RUN: marker \\'
os.chdir(sys.argv[1])


def run(*words):
    done = subprocess.run(words, capture_output=True)
    assert done.returncode == 0 and b"\x1b" not in done.stdout + done.stderr, done
    return done.stdout


def stablehlo(name):
    quoted = b'"' + b"".join(b"\\%02X" % byte for byte in name) + b'"'
    return b"""module @NAME {
      func.func @main(%x: tensor<4xf32> loc(NAME)) -> tensor<4xf32> {
        %y = call @NAME(%x) : (tensor<4xf32>) -> tensor<4xf32>
        return %y : tensor<4xf32>
      }
      func.func private @NAME(%x: tensor<4xf32>) -> tensor<4xf32> {
        %y = stablehlo.sine %x : tensor<4xf32> loc(NAME(NAME:1:2))
        return %y : tensor<4xf32>
      }
    }""".replace(b"NAME", quoted)


def hlo(name):
    quoted = b'"' + re.sub(rb'["\\\n\x1b]', lambda match: b"\\%03o" % match[0][0], name) + b'"'
    return b"""HloModule m
    ENTRY main {
      x = f32[4] parameter(0)
      ROOT y = f32[4] sine(x), metadata={op_name=NAME source_file=NAME}
    }""".replace(b"NAME", quoted)


Path("plain.hlo").write_bytes(hlo(b"plain"))
plain_cuda = run("hloc", "compile", "plain.hlo", "--emit=cuda")
for write, name in (stablehlo, ODD + b"\xff\xc3"), (stablehlo, "é→".encode() + ODD), (hlo, b"caf\xe9" + ODD):
    path = b'a "b" $(c)\n RUN: marker \xff'
    Path(os.fsdecode(path)).write_bytes(write(name))
    assert run("hloc", "compile", path, "--emit=cuda") == plain_cuda
    run("hloc", "compile", path, "--emit=plan")
    run("hlorun", path, "--platform=sim", "--dump-to=dumps", "--stats=stats.json", "--profile", "--trace=trace.json")
    assert os.listdir("..") == ["work"]
    assert all(re.fullmatch(r"\d\d-[a-z0-9-]+\.hlo|plan\.txt|model\.(cu|ptx)", file) for file in os.listdir("dumps"))
    assert len(json.loads(Path("stats.json").read_text(encoding="utf-8"))["launches"]) == 1
    assert json.loads(Path("trace.json").read_text(encoding="utf-8"))["traceEvents"]
    for language in "hlo", "stablehlo":
        Path("printed").write_bytes(run("hloc", "translate", path, f"--to={language}"))
        assert run("hloc", "compile", "printed", "--emit=cuda") == plain_cuda

    run("hloc", "graph", path, "-o", "graph.svg")
    picture = ElementTree.parse("graph.svg").getroot()
    assert sum(group.get("class") == "node" for group in picture.iter()) == (2 if write is hlo else 4)
    texts = [text for element in picture.iter() for text in [element.text or "", *element.attrib.values()]]
    assert any("N &lt; <b> %s%n" in text for text in texts), texts

    report = run("hloc", "reduce", path, "--platform=sim", "--command=! grep -aq marker")
    assert b"marker" in report.split(b"HloModule")[1] and b"RUN:" not in report, report
