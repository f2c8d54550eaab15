"""Run the benchmarks and write a page of tables for each."""

import argparse
import datetime
import importlib
import os
import platform
import sys
from importlib import metadata
from pathlib import Path
from typing import Any

import llvmlite.binding as llvm
from threadpoolctl import threadpool_limits

from benchmarks.measure import Row
from blockmatch import BlockmatchError

SECTIONS = (
    "searches",
    "scaling",
    "partitions",
    "command",
    "motion",
    "measuring",
    "flow",
    "outputs",
    "steadying",
    "interpolating",
    "denoising",
    "scan",
    "sweeps",
    "study",
    "families",
    "vectors",
)
_PACKAGES = (
    "blockmatch",
    "numba",
    "numpy",
    "av",
    "faiss-cpu",
    "opencv-python-headless",
    "vapoursynth-bm3d",
    "vapoursynth-mvutensils",
)


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "**no**"
    if isinstance(value, float):
        return (
            f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}" if abs(value) >= 10 else f"{value:.3g}"
        )
    return "" if value is None else str(value)


def _tables(rows: list[Row]) -> str:
    """Rows with the same keys form one table."""
    tables = []
    for keys in dict.fromkeys(map(tuple, rows)):
        group = [each for each in rows if tuple(each) == keys]
        lines = [keys, ["---"] * len(keys), *([_cell(value) for value in each.values()] for each in group)]
        tables.append("\n".join(f"| {' | '.join(line)} |" for line in lines))
    return "\n\n".join(tables)


def _provenance(section: str) -> str:
    target = " ".join(
        f"{name}={value!r}" for name, value in os.environ.items() if name.startswith("NUMBA_CPU")
    )
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in _PACKAGES)
    command = f"{target} python -m benchmarks DATA --only {section}".strip()
    features = "AVX-512" if llvm.get_host_cpu_features().get("avx512bw") else "no AVX-512"
    return (
        f"`{command}`, {datetime.date.today()}. {platform.system()} {platform.machine()}, "
        f"{os.cpu_count()} cores of {llvm.get_host_cpu_name()} ({features}). "
        f"Python {platform.python_version()}, {versions}."
    )


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument(
        "data", type=Path, help="a folder of clips; docs/benchmarks.md lists what each section reads"
    )
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--output", type=Path, default=Path("results"))
    options = parser.parse_args()
    options.output.mkdir(parents=True, exist_ok=True)
    for section in options.only:
        module = importlib.import_module(f"benchmarks.{section}")
        try:
            with threadpool_limits(1):
                page = _tables(module.run(options.data))
        except (BlockmatchError, FileNotFoundError) as error:
            print(f"Skipped {section}: {error}", file=sys.stderr)
            continue
        title = f"# {section.capitalize()}\n\n{module.__doc__}\n\n{_provenance(section)}"
        (options.output / f"{section}.md").write_text(f"{title}\n\n{page}\n", encoding="utf-8")
        print(f"{page}\n", flush=True)


if __name__ == "__main__":  # Dask's workers import this module
    main()
