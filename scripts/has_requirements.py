"""has_requirements.py FILE: succeeds if every package that FILE pins is installed, at a version that FILE names."""

import re
import sys
from importlib.metadata import distributions
from pathlib import Path

pins = set(re.findall(r"^(\w+)==([\w.]+)", Path(sys.argv[1]).read_text(encoding="utf-8"), flags=re.MULTILINE))
names = {name for name, _ in pins}
installed = {(name, found.version) for name in names for found in distributions(name=name)}
sys.exit({name for name, _ in pins & installed} != names)
