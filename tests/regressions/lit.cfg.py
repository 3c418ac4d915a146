"""Replays a folder of reports, in the environment of the other tests. docs/regressions.md describes them."""

import shlex
import subprocess
from pathlib import Path

import lit.formats

config = globals()["config"]
lit_config = globals()["lit_config"]
here = Path(__file__).resolve().parent
lit_config.load_config(config, str(here.parent / "lit" / "lit.cfg.py"))


def gpu_answers() -> bool:
    module = "HloModule probe ENTRY main { ROOT x = f32[] parameter(0) }"
    command = ["hlorun", "--platform=cuda", "-"]
    done = subprocess.run(command, input=module, text=True, capture_output=True, env=config.environment, check=False)
    return done.returncode == 0


reports = Path(lit_config.params.get("reports") or here).resolve()
if not reports.exists():
    lit_config.fatal(f"there is no '{reports}': REPORTS names a folder of reports, or one report")
if reports.is_file():
    config.excludes = [path.name for path in reports.parent.iterdir() if path != reports]
    reports = reports.parent

replay = f"%python {shlex.quote(str(here / 'replay.py'))} '%s' '%t'"
if "gpu" in config.available_features or gpu_answers():
    replay += f" {lit_config.params.get('wrapper', '')} hlorun --platform=cuda"

config.name = "regressions"
config.test_format = lit.formats.ShTest(preamble_commands=[replay])
config.test_source_root = str(reports)
config.test_exec_root = str(Path(config.test_exec_root) / "regressions")
