"""Show one stored episode step by step; by default the worst."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from shieldbench.cli import _options


def add_arguments(parser: ArgumentParser) -> None:
    _options.suite(parser)
    parser.add_argument("cell", nargs="?", metavar="CELL", help="a filter's label or a cell's name (default: any)")
    parser.add_argument("--scenario", metavar="NAME", help="(default: any)")
    parser.add_argument("--seed", type=int, metavar="S", help="(default: any)")
    parser.add_argument("--episode", type=int, metavar="N", help="(default: the worst that fits the other options)")
    parser.add_argument("--probe", metavar="NAME", help="an episode that this probe has kept (default: its first)")
    parser.add_argument("--steps", type=_steps, default=slice(None), metavar="A:B", help="from step A to before B")
    parser.add_argument("--video", type=Path, metavar="FILE", help="also save a .gif, or with ffmpeg an .mp4")
    parser.add_argument("--fps", type=float, default=20, metavar="F", help="its steps per second (default: 20)")
    _options.out(parser)
    _options.store(parser)
    _options.run(parser)


def _steps(text: str) -> slice:
    try:
        start, stop = (int(end) if end else None for end in text.split(":"))
    except ValueError:
        raise ArgumentTypeError(f"expected a range such as 100:200 or 100:, not '{text}'") from None
    return slice(start, stop)


def main(arguments: Namespace) -> None:
    from shieldbench import api
    from shieldbench.reporting.replay import Episode

    results = api.load(arguments.suite, arguments.out, store=arguments.store, run=arguments.run)
    choice = arguments.cell, arguments.seed, arguments.episode, arguments.scenario
    if arguments.probe:
        episode = Episode.of_probe(results, arguments.probe, *choice)
    else:
        episode = Episode.worst(results, *choice)
    steps = episode.steps(arguments.steps)
    lines = list(episode.lines(steps))
    if arguments.video:
        from shieldbench.reporting import video

        video.save(arguments.video, episode, results.task(episode.cell.setting), steps, arguments.fps)
        lines.append(f"Video: {arguments.video}")
    try:
        print(*lines, sep="\n", flush=True)
    except BrokenPipeError:  # as under `head`; Python would flush again on exit
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
