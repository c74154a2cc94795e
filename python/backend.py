"""maturin's build, after one of the programs that go into the wheel beside the module.

PINFOLD_PROFILE names another Cargo profile than `release`. PINFOLD_LINKER names a linker for glibc 2.28, which makes the
wheel a manylinux one.
"""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path
from typing import Any

import maturin

ROOT = Path(__file__).resolve().parent.parent


def build_programs(command: list[str], *after: str) -> list[str]:
    cargo = ["cargo", *command, "--message-format=json-render-diagnostics", *after]
    messages = subprocess.run(cargo, cwd=ROOT, stdout=subprocess.PIPE, check=True).stdout.splitlines()
    return list(filter(None, (json.loads(message).get("executable") for message in messages)))


def build_wheel(wheel_directory: str, config_settings: Any = None, metadata_directory: Any = None) -> str:
    flags = ["--locked", "--profile", os.environ.get("PINFOLD_PROFILE", "release")]
    if linker := os.environ.get("PINFOLD_LINKER"):
        # Given to the last step alone, it leaves every dependency as it was built.
        linking = ["--", f"-Clinker={linker}"]
        names = ["pinfold", *(source.stem for source in (ROOT / "src/bin").glob("*.rs"))]
        programs = [path for name in names for path in build_programs(["rustc", "--bin", name, *flags], *linking)]
        flags += ["--compatibility", "manylinux_2_28", *linking]
    else:
        programs = build_programs(["build", "--bins", *flags])
    scripts = ROOT / "target/wheel-data/scripts"
    shutil.rmtree(scripts, ignore_errors=True)
    scripts.mkdir(parents=True)
    for program in programs:
        shutil.copy(program, scripts)
    settings = {"maturin.build-args": shlex.join(flags), **(config_settings or {})}
    return str(maturin.build_wheel(wheel_directory, settings, metadata_directory))
