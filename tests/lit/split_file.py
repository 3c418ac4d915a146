"""split-file INPUT FOLDER: writes the text after each `//--- NAME` line of INPUT to FOLDER/NAME, emptying FOLDER first."""

import re
import shutil
import sys
from pathlib import Path

source, folder = map(Path, sys.argv[1:])
parts = re.split(r"^(?://|#)--- (\S+)\n", source.read_text(encoding="utf-8"), flags=re.MULTILINE)
shutil.rmtree(folder, ignore_errors=True)
for name, text in zip(parts[1::2], parts[2::2]):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
