"""run_tests.py LIT_ARGUMENTS: runs lit, and ends with one line of totals."""

import json
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path


def main() -> int:
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        lit = [sys.executable, "-c", "from lit.main import main; main()", "--succinct", "--verbose"]
        status = subprocess.run([*lit, f"--output={report}", *sys.argv[1:]], check=False).returncode
        tests = json.loads(report.read_text(encoding="utf-8"))["tests"] if report.exists() else []
    codes = Counter(test["code"] for test in tests)
    passed = codes["PASS"] + codes["XFAIL"]
    # A test that was skipped for lack of time has failed. One that is for another platform does not count.
    failed = len(tests) - passed - codes["UNSUPPORTED"] - codes["EXCLUDED"]
    print(f"{passed} passed, {failed} failed")
    return int(bool(status or failed or not passed))


if __name__ == "__main__":
    sys.exit(main())
