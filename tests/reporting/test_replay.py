"""One episode, step by step."""

import shutil
import subprocess

import numpy as np
import pytest
from PIL import Image

from shieldbench.cli import main
from shieldbench.reporting import video
from shieldbench.reporting.replay import Episode


@pytest.fixture
def replay(original, capsys):
    def run(*arguments):
        status = main(["replay", original.name, *map(str, arguments), "--out", str(original.out)])
        return status, "".join(capsys.readouterr()).splitlines()

    return run


def test_the_default_is_the_worst_episode(replay, original):
    episodes = original.results.episodes
    worst = episodes.sort_values(["violations", "min_margin"], ascending=[False, True]).iloc[0]
    status, (title, _, *steps, end) = replay()
    assert (status, title) == (0, f"unfiltered, seed {worst['seed']}, episode {worst['episode']}")
    assert (len(steps), sum("VIOLATION" in step for step in steps)) == (30, worst["violations"])
    assert f"{worst['violations']} of 30 steps violate" in end


def test_the_table_shows_the_stored_trace(replay, original):
    _, (_, header, *steps, _) = replay("shield[margin=0.2]", "--seed", 7, "--episode", 2, "--steps", "5:25")
    table = dict(zip(header.replace("|", " ").split(), np.array([step.split(" | ") for step in steps]).T, strict=True))
    (trace,) = original.results.traces("shield[margin=0.2]", 7)
    stored = {"proposed": trace.proposed, "applied": trace.actions, "margin": trace.margins[:, 1:]}
    for name, values in stored.items():
        np.testing.assert_allclose(table[name].astype(float), values[2, 5:25, 0], atol=1e-3)
    assert list(table["status"] == "passed") == list(trace.status[2, 5:25] == 0)
    assert len(set(table["status"])) > 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["sheild"], "'shield'"),
        (["--seed", 0], "the seeds are 3, 7"),
        (["--episode", 4], "the episodes are 0 to 3"),
        (["--steps", "30:"], "steps 0 to 29"),
        (["--video", "x.avi"], ".gif or .mp4"),
        (["--video", "absent/x.gif"], "existing folder"),
        (["--video", "x.gif", "--fps", "nan"], "--fps"),
    ],
)
def test_bad_choices_are_explained(replay, arguments, message):
    status, (line,) = replay(*arguments)
    assert status == 2
    assert message in line


def test_a_gif_shows_the_picture_of_each_step(original, tmp_path):
    class Shaded(type(original.results.task())):
        def render(self, x):
            return np.full((8, 8, 3), 255 * (x[0] > 1), np.uint8)

    episode = Episode.worst(original.results)
    video.save(tmp_path / "x.gif", episode, Shaded(), episode.steps(), 10)
    with Image.open(tmp_path / "x.gif") as gif:
        white = [gif.seek(step) or gif.convert("L").getpixel((230, 230)) > 127 for step in range(gif.n_frames)]
        assert gif.info["duration"] == 100
    assert white == list(episode.trace.violations[0])


@pytest.mark.skipif(not shutil.which("ffprobe"), reason="needs ffmpeg")
def test_an_mp4_has_a_frame_for_each_step(replay, tmp_path):
    assert replay("shield", "--steps", ":12", "--video", tmp_path / "a b.mp4")[0] == 0
    probe = ["ffprobe", "-v", "error", "-show_entries", "stream=nb_frames", "-of", "csv=p=0", tmp_path / "a b.mp4"]
    assert subprocess.check_output(probe).strip() == b"12"
