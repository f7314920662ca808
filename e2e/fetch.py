#!/usr/bin/env python3
"""Install pinned programs into the user's cache and print the directory that holds them.

    fetch.py conda kubernetes-helm==4.2.0
    fetch.py pypi ruff==0.17.8 mypy==2.5.0

Each set of packages gets a prefix of its own, made once and shared by every checkout.
"""

from __future__ import annotations

import argparse
import asyncio
import fcntl
import hashlib
import os
import re
import shutil
import subprocess
import sys
import venv
from collections.abc import Callable
from pathlib import Path

RATTLER = "py-rattler==0.30.0"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "drydock-lab"


def pinned(spec: str) -> str:
    if not re.fullmatch(r"\w[\w.,\[\]-]*==\w[\w.]*", spec):
        raise argparse.ArgumentTypeError(f"{spec!r} is not of the form NAME==VERSION")
    return spec


def install_once(source: str, specs: list[str], install: Callable[[Path, list[str]], None]) -> Path:
    digest = hashlib.sha256(" ".join([source, *sorted(specs)]).encode()).hexdigest()[:8]
    prefix = CACHE / (re.sub(r"[^\w.]+", "-", min(specs)) + "-" + digest)
    CACHE.mkdir(parents=True, exist_ok=True)
    with open(f"{prefix}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        complete = prefix / ".complete"
        if not complete.exists():
            print(f"Fetching {' '.join(specs)} into {prefix}", file=sys.stderr)
            shutil.rmtree(prefix, ignore_errors=True)
            install(prefix, specs)
            complete.touch()
    return prefix / "bin"


def from_pypi(prefix: Path, specs: list[str]) -> None:
    venv.create(prefix, with_pip=True, symlinks=True)
    pip = [str(prefix / "bin/pip"), "install", "--quiet", "--disable-pip-version-check"]
    subprocess.run([*pip, *specs], check=True, stdout=sys.stderr)


def from_conda(prefix: Path, specs: list[str]) -> None:
    rattler_prefix = install_once("pypi", [RATTLER], from_pypi).parent
    sys.path.extend(str(path) for path in rattler_prefix.glob("lib/python*/site-packages"))
    import rattler

    async def solve_and_install() -> None:
        records = await rattler.solve(["conda-forge"], specs, virtual_packages=rattler.VirtualPackage.detect())
        await rattler.install(records, prefix, cache_dir=CACHE / "packages", show_progress=False)

    asyncio.run(solve_and_install())


def main() -> None:
    installers = {"conda": from_conda, "pypi": from_pypi}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("source", choices=installers)
    parser.add_argument("specs", nargs="+", type=pinned, metavar="NAME==VERSION")
    args = parser.parse_args()
    print(install_once(args.source, args.specs, installers[args.source]), flush=True)
    # rattler's native threads can crash an interpreter that is shutting down, after the work is done.
    os._exit(0)


if __name__ == "__main__":
    main()
