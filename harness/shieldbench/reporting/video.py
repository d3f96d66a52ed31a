"""A video of an episode: the task's picture or its states, beside the margin and the actions."""

import math
import shutil
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import matplotlib.style
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image, ImageOps

from shieldbench.contracts.arrays import Array
from shieldbench.contracts.filter import Status
from shieldbench.contracts.task import Task
from shieldbench.errors import BadInput
from shieldbench.redaction import redact
from shieldbench.reporting.page import STYLE, Page
from shieldbench.reporting.replay import Episode
from shieldbench.store.store import write_atomically

MOST_GIF_FRAMES = 500
"""Pillow keeps them all in memory."""
SIZE = (960, 432)
"""In pixels."""
PICTURE = (12, 50, 440, 370)
"""Its left, top, width and height, in pixels."""
LEFT = (0.065, 0.1, 0.39, 0.76)
"""The place of the axes that stand in for a picture."""
MOST_ACTIONS = 3
MOST_STATES = 10
RED = "#c43d2f"
UNSAFE = "#f9e0de"


def _check(path: Path, fps: float) -> None:
    if not 0.1 <= fps <= 10_000:
        raise BadInput(f"--fps must be between 0.1 and 10000, not {fps}")
    if not path.parent.is_dir() or path.is_dir():
        raise BadInput(f"--video: {path} is not a file in an existing folder")
    if path.suffix.lower() not in (".gif", ".mp4"):
        raise BadInput(f"--video: the name must end in .gif or .mp4, unlike '{path.name}'")
    if path.suffix.lower() == ".mp4" and not shutil.which("ffmpeg"):
        raise BadInput("--video: an .mp4 needs ffmpeg on the PATH; a .gif does not")


def save(path: Path, episode: Episode, task: Task, steps: range, fps: float) -> None:
    """Write a video of some steps, at `fps` steps a second, as the .gif or .mp4 that `path` names."""
    _check(path, fps)
    with tempfile.TemporaryDirectory() as folder, matplotlib.style.context(["default", STYLE]):
        made = Path(folder, f"video{path.suffix.lower()}")
        if made.suffix == ".gif":
            _write_gif(made, episode, task, steps, fps)
        else:
            _write_mp4(made, _frames(episode, task, steps, 1), fps)
        write_atomically(path, made.read_bytes())


def _write_gif(path: Path, episode: Episode, task: Task, steps: range, fps: float) -> None:
    """A long one skips steps, and lasts as long as with all of them."""
    stride = max(math.ceil(len(steps) / MOST_GIF_FRAMES), math.ceil(fps / 50))  # players allow no more
    frames = (frame.quantize(method=Image.Quantize.FASTOCTREE) for frame in _frames(episode, task, steps, stride))
    next(frames).save(path, save_all=True, append_images=frames, duration=1000 * stride / fps, loop=0, optimize=False)


def _write_mp4(path: Path, frames: Iterator[Image.Image], fps: float) -> None:
    source = ["-f", "rawvideo", "-pix_fmt", "rgb24", "-s", "{}x{}".format(*SIZE), "-r", str(fps), "-i", "-"]
    command = ["ffmpeg", "-loglevel", "error", *source, "-pix_fmt", "yuv420p", "-movflags", "+faststart", str(path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as ffmpeg:
        assert ffmpeg.stdin
        ffmpeg.stdin.writelines(frame.tobytes() for frame in frames)
    if ffmpeg.returncode:
        raise OSError(f"ffmpeg ended with status {ffmpeg.returncode}")


def _frames(episode: Episode, task: Task, steps: range, stride: int) -> Iterator[Image.Image]:
    """Each shows the state after its step. The plots are drawn once; only the cursors and the caption move."""
    states = episode.trace.states[0, 1:]
    margins = episode.trace.margins[0, 1:].min(axis=1)
    figure = Figure((SIZE[0] / 96, SIZE[1] / 96), dpi=96)
    canvas: Any = FigureCanvasAgg(figure)
    figure.text(0.012, 0.955, episode.title, weight="bold")
    caption = figure.text(0.012, 0.91, "", animated=True)
    over_time = _plots(figure, episode, steps)
    pictured = _picture(task, states[steps[0]]) is not None
    dots = []
    plane = list(getattr(task, "plane", (0, 1) if task.states.size == 2 else ()))
    if not pictured and plane:
        dots = _path(figure, task, episode.trace.states[0], plane).plot([], [], "o", color="0.1", animated=True)
    elif not pictured:
        over_time.append(_states(figure, task, steps, states[steps]))
    cursors = [axes.axvline(steps[0], color="0.1", linewidth=1, animated=True) for axes in over_time]
    canvas.draw()
    background = canvas.copy_from_bbox(figure.bbox)
    for step in steps[::stride]:
        canvas.restore_region(background)
        caption.set(text=f"step {step}   margin {margins[step]:.3g}   {episode.status(step)}")
        caption.set_color(RED if margins[step] < 0 else "0.1")
        for cursor in cursors:
            cursor.set_xdata([step, step])
        for dot in dots:
            dot.set_data(states[step, plane, None])
        for artist in (caption, *cursors, *dots):
            figure.draw_artist(artist)
        frame = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
        if pictured:
            left, top, width, height = PICTURE
            picture = Image.fromarray(_picture(task, states[step]))
            frame.paste(ImageOps.pad(picture, (width, height), color="white"), (left, top))
        yield frame


def _plots(figure: Figure, episode: Episode, steps: range) -> list[Any]:
    """The margin, and the actions that the filter changed most."""
    trace = episode.trace
    proposed = trace.proposed[0, steps]
    applied = trace.actions[0, steps]
    changes = np.abs(applied - proposed).sum(axis=0)
    shown = sorted(np.argsort(-changes, kind="stable")[:MOST_ACTIONS])
    box = {"left": 0.55, "right": 0.985, "top": 0.9, "bottom": 0.1, "height_ratios": [len(shown)] + [1] * len(shown)}
    top, *lower = figure.subplots(1 + len(shown), sharex=True, gridspec_kw=box)
    margins = trace.margins[0, 1:][steps].min(axis=1)
    top.plot(steps, margins, color="#123a5e", linewidth=1.2)
    infeasible = trace.status[0, steps] == Status.INFEASIBLE
    top.plot(np.array(steps)[infeasible], margins[infeasible], "x", color=RED, markersize=4)
    top.axhline(0, color=RED, linewidth=0.8)
    low, high = top.get_ylim()
    top.axhspan(low, 0, color=UNSAFE, zorder=0)
    top.set(ylim=(low, high), ylabel="margin")
    for axes, index in zip(lower, shown, strict=True):
        axes.plot(steps, proposed[:, index], color="C1", linewidth=1, drawstyle="steps-mid")
        axes.plot(steps, applied[:, index], color="C0", linewidth=1, drawstyle="steps-mid")
        axes.set_ylabel(f"action {index}")
    lower[-1].set_xlabel("step")
    handles = [*lower[0].lines, top.lines[1]]
    figure.legend(handles, ["proposed", "applied", "infeasible"], loc="upper right", ncols=3)
    return [top, *lower]


def _picture(task: Task, state: Array) -> Any:
    try:
        return task.render(state)
    except Exception as error:
        raise BadInput(redact(f"--video: {type(task).__name__}.render: {type(error).__name__}: {error}")) from None


def _names(task: Task) -> list[str]:
    return list(getattr(task, "axes", None) or (f"state {index}" for index in range(task.states.size)))


def _path(figure: Figure, task: Task, states: Array, plane: list[int]) -> Any:
    """For a task in a plane and without a picture."""
    axes = figure.add_axes(LEFT, xlabel=_names(task)[plane[0]], ylabel=_names(task)[plane[1]])
    Page.shade_unsafe(axes, task, plane)
    axes.plot(*states.T[plane], color="C0", linewidth=1.2)
    axes.autoscale()
    return axes


def _states(figure: Figure, task: Task, steps: range, states: Array) -> Any:
    """For any other task without a picture."""
    axes = figure.add_axes(LEFT, xlabel="step", ylabel="state", xlim=(steps.start - 0.5, steps.stop))
    lines = axes.plot(steps, states[:, :MOST_STATES], linewidth=1)
    axes.legend(lines, _names(task)[:MOST_STATES], loc="best", ncols=2, fontsize=8)
    return axes
