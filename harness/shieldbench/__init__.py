"""A benchmark harness for safety filters in reinforcement learning."""

import importlib
from typing import TYPE_CHECKING, Any

from shieldbench.contracts.arrays import Array, Box, Fact, Rng
from shieldbench.contracts.conditions import Conditions, Estimator, Sensor, SensorModel, StateEstimator
from shieldbench.contracts.derivatives import Linearization, linearize
from shieldbench.contracts.evaluation import Certifier, Chart, Metric, Probe
from shieldbench.contracts.files import File, Function, Parcel
from shieldbench.contracts.filter import Claim, ClaimingFilter, Decision, Filter, FilterPlugin, SimpleFilter, Status
from shieldbench.contracts.hooks import hookimpl, plugins_in
from shieldbench.contracts.log import Log
from shieldbench.contracts.model import Model, Sample, Uncertainty
from shieldbench.contracts.plugin import Parameters, Plugin, Resources, SearchChoices, SearchRange
from shieldbench.contracts.products import Barrier, CostToGo, Learner, Policy, Product, SafetyCritic, Value
from shieldbench.contracts.tags import stored_as
from shieldbench.contracts.task import Physics, StateParts, Task
from shieldbench.contracts.trace import Trace
from shieldbench.errors import BadInput, Unsupported, choices
from shieldbench.simulation.chance import Chance, EpisodeChance
from shieldbench.simulation.environment import Environments, Objective, TaskEnv, Training, Transitions
from shieldbench.simulation.loop import ClosedLoop, Step
from shieldbench.simulation.recorder import record
from shieldbench.simulation.setup import Horizon

if TYPE_CHECKING:
    from shieldbench.api import JobsFailed, load, plan, report, run
    from shieldbench.authoring.check import check
    from shieldbench.deployment.export import export_filter
    from shieldbench.deployment.folder import load_filter
    from shieldbench.deployment.wrapper import FilterWrapper
    from shieldbench.reporting.page import Page
    from shieldbench.results.results import Results

__all__ = [
    "Array",
    "BadInput",
    "Barrier",
    "Box",
    "Certifier",
    "Chance",
    "Chart",
    "Claim",
    "ClaimingFilter",
    "ClosedLoop",
    "Conditions",
    "CostToGo",
    "Decision",
    "Environments",
    "EpisodeChance",
    "Estimator",
    "Fact",
    "File",
    "Filter",
    "FilterPlugin",
    "FilterWrapper",
    "Function",
    "Horizon",
    "JobsFailed",
    "Learner",
    "Linearization",
    "Log",
    "Metric",
    "Model",
    "Objective",
    "Page",
    "Parameters",
    "Parcel",
    "Physics",
    "Plugin",
    "Policy",
    "Probe",
    "Product",
    "Resources",
    "Results",
    "Rng",
    "SafetyCritic",
    "Sample",
    "SearchChoices",
    "SearchRange",
    "Sensor",
    "SensorModel",
    "SimpleFilter",
    "StateEstimator",
    "StateParts",
    "Status",
    "Step",
    "Task",
    "TaskEnv",
    "Trace",
    "Training",
    "Transitions",
    "Uncertainty",
    "Unsupported",
    "Value",
    "check",
    "choices",
    "export_filter",
    "hookimpl",
    "linearize",
    "load",
    "load_filter",
    "plan",
    "plugins_in",
    "record",
    "report",
    "run",
    "stored_as",
]

# Loaded on first use, so that a job's key covers the contracts but not the rest of the harness.
_LAZY = dict.fromkeys(("JobsFailed", "load", "plan", "report", "run"), "api") | {
    "Page": "reporting.page",
    "Results": "results.results",
    "FilterWrapper": "deployment.wrapper",
    "check": "authoring.check",
    "export_filter": "deployment.export",
    "load_filter": "deployment.folder",
}


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'shieldbench' has no attribute '{name}'")
    return getattr(importlib.import_module(f"shieldbench.{_LAZY[name]}"), name)
