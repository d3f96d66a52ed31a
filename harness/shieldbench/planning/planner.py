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
from shieldbench.usercode import namespace


def make_plan(source: Source) -> Plan:
    """Raises `BadInput` with all the problems of the suite."""
    for trouble in registry.catalogue().problems:
        logging.getLogger("shieldbench").warning("warning: %s", trouble)
    namespace.start_afresh()
    return _Planner(source).plan()


class _Planner:
    def __init__(self, source: Source) -> None:
        self.source = source
        self.has_scenarios = source.tree.get("scenarios") is not None
        self.problems: dict[str, list[Problem]] = {}
        """By scenario."""
        self.filled: dict[str, Tree] = {}
        """Each scenario with its defaults."""

    def plan(self) -> Plan:
        source = self.source
        try:
            scenarios = expand.scenarios(source.tree)
            limits.check_grids(scenarios)
            settings = limits.check_jobs(self._parse(scenarios))
        except Problem as problem:
            raise source.refuse([problem]) from None
        plan = Plan(name=source.tree["name"], description=str(source.tree.get("description") or ""))
        fitting_nowhere = self._add_settings(plan, settings)
        problems = [self._placed(name, problem) for name, found in self.problems.items() for problem in found]
        if problems or fitting_nowhere:
            raise source.refuse([*problems, *fitting_nowhere])
        plan.version = settings[0].suite.version
        plan.suite = self._complete_suite(plan)
        return plan

    def _parse(self, scenarios: dict[str, Tree]) -> Iterator[Parsed]:
        plugins = Plugins(self.source.path.parent, self.source.labels)
        for name, scenario in scenarios.items():
            problems = self.problems.setdefault(name, [])
            with collecting(problems):
                for swept, tree in expand.settings(scenario):
                    parsed = Parsed(tree, plugins, problems, name if self.has_scenarios else None, swept)
                    if not (problems or name in self.filled):
                        self.filled[name] = expand.with_defaults(scenario, parsed.complete())
                    yield parsed

    def _add_settings(self, plan: Plan, settings: list[Parsed]) -> list[Problem]:
        """Returns why an entry from the command line fits no setting at all."""
        misfits = []
        for parsed in settings:
            if parsed.task and None not in parsed.named.values():
                with collecting(parsed.problems):
                    planner = SettingPlanner(plan, parsed, self.source.added)
                    planner.add_all()
                    misfits.append(planner.misfits)
                    if planner.misfits and parsed.scenario in self.filled:  # so that the stored suite runs again
                        self.filled[parsed.scenario]["skip_unsupported"] = True
        planned = {f"filters.{cell.label}" for cell in plan.cells.values()}
        everywhere = [key for key in self.source.added - planned if misfits and all(key in one for one in misfits)]
        return [misfits[0][key] for key in sorted(everywhere)]

    def _placed(self, scenario: str, problem: Problem) -> Problem:
        """With the key at which the file has it."""
        if not self.has_scenarios:
            return problem
        from_command_line = ".".join(problem.key.split(".")[:2]) in self.source.added
        if problem.key.partition(".")[0] in self.source.tree["scenarios"][scenario] and not from_command_line:
            return Problem(f"scenarios.{scenario}.{problem.key}", problem.message)
        return Problem(problem.key, f"{problem.message} (in scenario {scenario})")

    def _complete_suite(self, plan: Plan) -> Tree:
        if not self.has_scenarios:
            return self.filled[expand.ONLY_SCENARIO]
        heading = {"name": plan.name, "description": plan.description, "version": plan.version}
        own = {
            name: {key: value for key, value in tree.items() if key not in heading}
            for name, tree in self.filled.items()
        }
        return heading | {"scenarios": own}
