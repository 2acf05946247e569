"""The options that the scripts which time convoy-bench against CPU peers share."""

import argparse
import os
from pathlib import Path

from programs import built


def parse(parser: argparse.ArgumentParser) -> argparse.Namespace:
    """Adds the shared options to a script's own, and reads them all."""
    parser.add_argument("--bench", type=Path, default=built("convoy-bench"))
    parser.add_argument("--rounds", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)), help="default: every core")
    arguments = parser.parse_args()
    if not arguments.bench.is_file():
        parser.error(f"{arguments.bench} is not a file")
    if min(arguments.rounds, arguments.threads) < 1:
        parser.error("the rounds and threads must be at least 1")
    return arguments
