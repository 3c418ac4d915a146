"""split-file INPUT FOLDER: empties FOLDER, and writes what follows each `//--- NAME` line to FOLDER/NAME."""

import re
import shutil
import sys
from pathlib import Path

source, folder = map(Path, sys.argv[1:])
parts = re.split(r"^(?://|#)--- (\S+)\n", source.read_text(encoding="utf-8"), flags=re.MULTILINE)
shutil.rmtree(folder, ignore_errors=True)
for name, text in zip(parts[1::2], parts[2::2], strict=True):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(text, encoding="utf-8")
