"""verify_each.py FILE: verifies each line of FILE that is not a comment as the last instruction of scope.hlo, and
prints the cause of the error, or `accepted`. A line may hold several instructions, with `;` between them."""

import subprocess
import sys
from pathlib import Path

scope = (Path(__file__).parent / "scope.hlo").read_text()
for line in Path(sys.argv[1]).read_text().splitlines():
    if line and not line.startswith("//"):
        module = scope.replace("// The case goes here.", line.replace(";", "\n"))
        done = subprocess.run(["hloc", "verify", "-"], input=module, capture_output=True, text=True, check=False)
        assert done.returncode in (0, 1), (line, done.stderr)
        print(done.stderr.splitlines()[0].split(": error: ")[1] if done.returncode else "accepted")
