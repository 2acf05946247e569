#!/usr/bin/env python3
"""Spreads cameras over Ray actors, and prints each frame's objects as a line of JSON.

A camera stays with one actor, which holds its state. Only boxes cross the network, so each node needs the model's file
and a way to the cameras. It needs ray and opencv-python-headless.
"""

import argparse
import json
from typing import Any

import convoy
import cv2
import ray


class Watcher:
    """Runs some of the cameras as one batch."""

    def __init__(self, model: str, cameras: list[tuple[str, str]], delta: str, threads: int) -> None:
        """`cameras` has the name to print for each, and its file or address."""
        self.streams = convoy.Model(model, threads=threads).streams(len(cameras), delta)
        self.cameras = [name for name, _ in cameras]
        self.captures = [cv2.VideoCapture(source) for _, source in cameras]
        self.frame = -1
        for camera, capture in zip(self.cameras, self.captures):
            if not capture.isOpened():
                raise OSError(f"cannot open {camera}")

    def step(self) -> list[dict[str, Any]]:
        """A record for each camera that gave a frame."""
        self.frame += 1
        pictures = [capture.read()[1] for capture in self.captures]
        found = self.streams.detect([None if bgr is None else bgr[..., ::-1] for bgr in pictures])
        return [
            {"camera": camera, "frame": self.frame, "objects": [each._asdict() for each in objects]}
            for camera, objects in zip(self.cameras, found)
            if objects is not None
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("cameras", nargs="+", help="video files or stream addresses")
    parser.add_argument("--address", default="auto", help="of the Ray cluster; default: the one that runs here")
    parser.add_argument("--actors", type=int, default=2)
    parser.add_argument("--threads", type=int, default=1, help="for each actor")
    parser.add_argument("--gpus", type=float, default=0, help="for each actor")
    parser.add_argument("--delta", default="auto")
    options = parser.parse_args()
    if options.actors < 1:
        parser.error("--actors must be at least 1")

    ray.init(options.address, include_dashboard=False, log_to_driver=False)
    actor: Any = ray.remote(num_gpus=options.gpus)(Watcher)
    count = min(options.actors, len(options.cameras))
    # An address may hold a password, so its camera goes by its place in the list.
    named = [(f"camera {index}" if "://" in each else each, each) for index, each in enumerate(options.cameras)]
    watchers = [
        actor.remote(options.model, named[first::count], options.delta, options.threads) for first in range(count)
    ]
    pending = {watcher.step.remote(): watcher for watcher in watchers}
    while pending:
        (ready,), _ = ray.wait(list(pending))
        watcher = pending.pop(ready)
        if records := ray.get(ready):
            pending[watcher.step.remote()] = watcher
        for record in records:
            print(json.dumps(record), flush=True)


if __name__ == "__main__":
    main()
