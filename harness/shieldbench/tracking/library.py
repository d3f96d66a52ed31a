"""MLflow itself: imported late, kept quiet, and asked about its database schemas."""

import functools
import logging
import os
from typing import Any

ENVIRONMENT = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "MLFLOW_DISABLE_AGENT_HINT": "1",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR": "false",
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
    "MLFLOW_SQLALCHEMYSTORE_POOLCLASS": "NullPool",  # a kept connection would outlive a deleted or moved database
    "PGCONNECT_TIMEOUT": "5",
}


def import_mlflow() -> Any:
    for name, value in ENVIRONMENT.items():
        os.environ.setdefault(name, value)
    import mlflow
    from mlflow.store.db import utils

    utils.MAX_RETRY_COUNT = 2  # its ten tries to reach a database take 100 s, and no setting changes them
    for name in ("mlflow", "alembic", "urllib3"):  # their messages quote URIs
        logging.getLogger(name).setLevel(logging.CRITICAL)
    return mlflow


def new_client(uri: str) -> Any:
    """MLflow remembers the folder of each run by its id, and would write to it after the results have moved."""
    mlflow = import_mlflow()
    from mlflow.tracking._tracking_service import utils

    utils._artifact_repos_cache.clear()
    return mlflow.MlflowClient(uri)


@functools.cache
def schemas() -> list[str]:
    """The revisions of the database schema that the installed MLflow knows, from the one that it needs."""
    from alembic.script import ScriptDirectory
    from mlflow.store import db_migrations

    return [script.revision for script in ScriptDirectory(db_migrations.__path__[0]).walk_revisions()]


def upgrade_schema(uri: str) -> None:
    """Run `mlflow db upgrade` in this process."""
    from mlflow.db import commands

    commands.main(["upgrade", uri], standalone_mode=False)


def knock(uri: str, seconds: float) -> None:
    """Raise unless the server gives any answer in time. A real request would wait far longer for a silent one."""
    from mlflow.utils.credentials import get_default_host_creds
    from mlflow.utils.rest_utils import http_request

    http_request(get_default_host_creds(uri), "/health", "GET", max_retries=0, timeout=seconds)
