"""Serves MLflow's UI on loopback, opened on a suite's table of runs."""

import json
import logging
import socket
import sys
import threading
import warnings
import webbrowser
from pathlib import Path

from werkzeug.serving import make_server

from shieldbench.errors import BadInput, choices
from shieldbench.tracking import views
from shieldbench.tracking.database import Database
from shieldbench.tracking.tracking import Tracking

_PREFERENCES = (
    "localStorage['mlflow.assistant.fab.autoOpenedOnFirstLoad_v1'] = true;"
    "localStorage['mlflow.workflowType_v1'] ||= JSON.stringify('machine_learning')"
)
"""The assistant's panel would take a quarter of the first page, and further pages would open in the GenAI view."""


def serve(out: Path, port: int, suite: str | None, browse: bool) -> None:
    """Serve until interrupted.

    Args:
        out: The results folder.
        port: 0 takes a free one.
        suite: The one that the first page shows; by default the one that was written last.
        browse: Whether to open the page in the browser.
    """
    if not (Database(out).exists() or any(out.glob("*/manifest.json")) or (out / "_store").is_dir()):
        raise BadInput(f"{out} holds no results; run a suite first, or give --out")
    try:
        listener = socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise BadInput(f"--port {port}: {error}") from None
    tracking = Tracking(out)
    root = f"http://127.0.0.1:{listener.getsockname()[1]}/"
    try:
        experiments = tracking.experiments()
    except OSError as error:
        raise BadInput(str(error)) from None
    if suite and suite not in experiments:
        raise BadInput(f"MLflow has no runs of '{suite}' in {out}; {choices(suite, experiments)}")

    def land(page: str) -> str:
        """The page's address after `#` never reaches a server, so a script has to supply the default."""
        known = tracking.experiments()
        first = known.get(suite or "") or next(iter(known.values()), None)
        view = "filters" if first and tracking.finds(first, views.CELLS) else "training"
        default = json.dumps(views.link(first, view) if first else "#/experiments")
        return page.replace("<head>", f"<head><script>location.hash ||= {default}; {_PREFERENCES}</script>", 1)

    application = tracking.application(land)
    print(f"MLflow: {root}  (Ctrl-C stops it)")
    for name, number in experiments.items():
        print(f"{name}\n  filters   {root}{views.link(number, 'filters')}")
        print(f"  best      {root}{views.link(number, 'level')}")
        print(f"  charts    {root}{views.link(number, 'filters', charts=True)}")
        print(f"  training  {root}{views.link(number, 'training', charts=True)}")
    if not experiments:
        print("No runs yet. `shieldbench report SUITE` writes those of a finished suite.")
    sys.stdout.flush()
    if browse:
        threading.Thread(target=webbrowser.open, args=[root], daemon=True).start()
    warnings.filterwarnings("ignore", module="mlflow")
    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    make_server("127.0.0.1", port, application, threaded=True, fd=listener.fileno()).serve_forever()
