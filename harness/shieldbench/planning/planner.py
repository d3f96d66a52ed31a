"""Turns a suite into a plan, and reports every problem at once before anything runs."""

import logging
from collections.abc import Iterator

from shieldbench import registry
from shieldbench.planning import expand, limits
from shieldbench.planning.cells import SettingPlanner
from shieldbench.planning.parsing import Parsed
from shieldbench.planning.plan import Plan
from shieldbench.planning.problems import Problem, collecting
from shieldbench.planning.references import Tree
from shieldbench.planning.schema import Plugins
from shieldbench.planning.source import Source


def make_plan(source: Source) -> Plan:
    for trouble in registry.catalogue().problems:
        logging.getLogger("shieldbench").warning("warning: %s", trouble)
    plan = Plan(name=source.tree["name"], description=str(source.tree.get("description") or ""))
    has_scenarios = source.tree.get("scenarios") is not None
    found: dict[str, list[Problem]] = {}
    filled: dict[str, Tree] = {}
    plugins = Plugins(source.path.parent)

    def parse(scenarios: dict[str, Tree]) -> Iterator[Parsed]:
        for name, scenario in scenarios.items():
            with collecting(found.setdefault(name, [])):
                for swept, tree in expand.settings(scenario):
                    parsed = Parsed(tree, plugins, found[name], name if has_scenarios else None, swept)
                    if not (found[name] or name in filled):
                        filled[name] = expand.with_defaults(scenario, parsed.complete())
                    yield parsed

    try:
        scenarios = expand.scenarios(source.tree)
        limits.check_grids(scenarios)
        settings = limits.check_jobs(parse(scenarios))
    except Problem as problem:
        raise source.refuse([problem]) from None
    for parsed in settings:
        if parsed.task and None not in parsed.named.values():
            with collecting(parsed.problems):
                SettingPlanner(plan, parsed).add_all()
    if problems := [_within_scenario(source.tree, name, problem) for name in found for problem in found[name]]:
        raise source.refuse(problems)
    plan.version = settings[0].suite.version
    if not has_scenarios:
        plan.suite = filled[expand.ONLY_SCENARIO]
    else:
        heading = {"name": plan.name, "description": plan.description, "version": plan.version}
        own = {name: {k: v for k, v in tree.items() if k not in heading} for name, tree in filled.items()}
        plan.suite = heading | {"scenarios": own}
    return plan


def _within_scenario(tree: Tree, name: str, problem: Problem) -> Problem:
    if tree.get("scenarios") is None:
        return problem
    if problem.key.partition(".")[0] in tree["scenarios"][name]:
        return Problem(f"scenarios.{name}.{problem.key}", problem.message)
    return Problem(problem.key, f"{problem.message} (in scenario {name})")
