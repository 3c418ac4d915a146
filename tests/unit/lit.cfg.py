"""Runs the program that make built from each NAME_test.c, in the environment of the other tests."""

from pathlib import Path

import lit.formats

config = globals()["config"]
here = Path(__file__).resolve().parent
globals()["lit_config"].load_config(config, str(here.parent / "lit" / "lit.cfg.py"))

config.name = "unit"
config.suffixes = ["_test.c"]
config.test_format = lit.formats.ShTest(preamble_commands=["cd %root && %build/tests/%{s:stem}"])
config.test_source_root = str(here)
config.test_exec_root = str(Path(config.test_exec_root) / "unit")
