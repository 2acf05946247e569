#!/usr/bin/env python3
"""Draw the time of four convolutions against the share of the frame that changed, beside cuDNN, as an SVG.

It needs Matplotlib.

    convoy-bench four-conv --json convoy.json
    bench/gpu_peers.py four-conv > peers.txt
    bench/plot_changes.py convoy.json peers.txt docs/images/time-by-change.svg
"""

import argparse
import json
import re
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def read_convoy(path: Path, prefix: str) -> tuple[str, dict[str, float]]:
    """The device, and the best microseconds of each row, such as "dense" or "10%"."""
    report = json.loads(path.read_text("utf-8-sig"))
    times: dict[str, float] = {}
    for row in report["rows"]:
        if match := re.fullmatch(re.escape(prefix) + r"(dense|[\d.]+%)", row["name"]):
            if not row["right"]:
                raise ValueError(f"{path}: the result of {row['name']} was wrong")
            times[match[1]] = min(row["microseconds"], times.get(match[1], row["microseconds"]))
    if "dense" not in times or len(times) < 3:
        raise ValueError(f"{path} lacks the row {prefix}dense, or rows for two shares")
    return report["device"].split(",")[0], times


def read_peer(path: Path, prefix: str) -> float:
    """The peer's best microseconds."""
    times = re.findall(rf"(?m)^{re.escape(prefix)}dense +([\d.]+) ", path.read_text("utf-8-sig"))
    if not times:
        raise ValueError(f"{path} lacks the row {prefix}dense")
    return min(map(float, times))


def draw(times: dict[str, float], peer: float, title: str) -> Figure:
    sparse = sorted((float(name[:-1]), time) for name, time in times.items() if name != "dense")
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    axes.axhline(peer, color="#555555", label="cuDNN")
    axes.axhline(times["dense"], color="#0072b2", linestyle="--", label="Convoy, dense")
    axes.plot(*zip(*sparse), color="#d55e00", marker="o", clip_on=False, label="Convoy, sparse")
    axes.set(title=title, xlabel="Share of the frame that changed (%)", ylabel="Microseconds a frame")
    axes.set(xlim=(0, 100), ylim=(0, 1.12 * max(peer, *times.values())))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(loc="lower right", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("convoy", type=Path, help="what convoy-bench --json wrote")
    parser.add_argument("peers", type=Path, help="what gpu_peers.py printed")
    parser.add_argument("plot", type=Path, help="the SVG to write")
    parser.add_argument("--precision", default="f16", help="default: %(default)s")
    arguments = parser.parse_args()
    prefix = f"four-conv/{arguments.precision}/"
    try:
        device, times = read_convoy(arguments.convoy, prefix)
        title = f"Four convolutions on 1080p, {arguments.precision}, {device}"
        figure = draw(times, read_peer(arguments.peers, prefix), title)
        # Text stays text, and the same figures give the same file.
        with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "convoy"}):
            figure.savefig(arguments.plot, metadata={"Date": None})
    except (OSError, ValueError, KeyError) as error:
        parser.exit(1, f"{parser.prog}: {error}\n")


if __name__ == "__main__":
    main()
