"""maturin's build, after one of the programs that go into the wheel beside the module.

PINFOLD_PROFILE names another Cargo profile than `release`.
"""

import json
import os
import shutil
import subprocess
from pathlib import Path
from typing import Any

import maturin

ROOT = Path(__file__).resolve().parent.parent


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None) -> str:
    profile = ["--locked", "--profile", os.environ.get("PINFOLD_PROFILE", "release")]
    cargo = ["cargo", "build", "--bins", "--message-format=json-render-diagnostics", *profile]
    messages = subprocess.run(cargo, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    scripts = ROOT / "target/wheel-data/scripts"
    shutil.rmtree(scripts, ignore_errors=True)
    scripts.mkdir(parents=True)
    for program in filter(None, (json.loads(message).get("executable") for message in messages)):
        shutil.copy(program, scripts)
    settings = {"maturin.build-args": " ".join(profile), **(config_settings or {})}
    return str(maturin.build_wheel(wheel_directory, settings, metadata_directory))
