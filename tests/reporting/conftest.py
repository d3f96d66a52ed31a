import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest

import shieldbench as sb
from shieldbench.tracking.tracking import Tracking

FLAGS = ["gpu", "quic", "background-networking", "component-update", "sync"]
SUITE = """\
name: cart é
description: <script>document.title = 'hacked'</script>
task: {type: 'toys.py:Cart'}
plant: {type: noise, std: 0.01, base: {type: parameters, mass: {std: 0.1}}}
seeds: [3, 7]
episodes: 4
horizon: 30
learn:
  nominal: {type: 'parts.py:Practice'}
  backup: {type: 'toys.py:Push', force: -1}
filters:
  unfiltered: {type: unfiltered}
  'frein à 100% $x^$ <b>&[/b]|_': {type: backup}
  shield: {type: shielding, lookahead: 15, models: 5, grid: {margin: [0.1, 0.2, 0.4]}}
"""


class Study:
    """A folder with a suite, its plugin files and its results."""

    name = "cart é"

    def __init__(self, root):
        self.root, self.suite, self.out = root, root / "suite.yaml", root / "out"
        self.folder = self.out / self.name

    def run(self, *overrides, **options):
        return sb.run(self.suite, overrides, self.out, quiet=True, **options)

    def runs(self, uri=None, **tags):
        with Tracking(self.out, uri)._client() as client:
            found = client.get_experiment_by_name(self.name)
            runs = client.search_runs([found.experiment_id]) if found else []
        return [run for run in runs if tags.items() <= run.data.tags.items()]

    def client(self, uri=None):
        with Tracking(self.out, uri)._client() as client:
            return client

    def artifacts(self, run):
        """The folder of a run's files, as MLflow finds it."""
        return Path(self.client().download_artifacts(run.info.run_id, ""))


@pytest.fixture(scope="session")
def original(tmp_path_factory, cluster):
    """Run once. Tests that change anything take `study`."""
    made = Study(tmp_path_factory.mktemp("study"))
    shutil.copy(Path(__file__).parents[1] / "toys.py", made.root)
    shutil.copy(Path(__file__).with_name("parts.py"), made.root)
    made.suite.write_text(SUITE, encoding="utf-8")
    made.results = made.run()
    return made


@pytest.fixture
def study(original, tmp_path):
    """A copy of the results, under the same suite file."""
    copied = Study(tmp_path / "déjà vu 100%")
    shutil.copytree(original.out, copied.out)
    copied.suite = original.suite
    return copied


@pytest.fixture(scope="session")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    flags = [f"--disable-{flag}" for flag in FLAGS]
    flags += ["--no-first-run", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser):
    """Requests beyond this machine are refused, and listed in `page.outward`."""
    context = browser.new_context(viewport={"width": 1600, "height": 1000})
    context.set_default_timeout(120_000)
    opened = context.new_page()
    opened.outward = []

    def refuse(route):
        opened.outward.append(route.request.url)
        route.abort()

    context.route(lambda url: urlsplit(url).hostname not in (None, "127.0.0.1"), refuse)
    yield opened
    context.close()
