"""Turns a suite into a plan, and reports every problem at once before anything runs."""

from shieldbench.planning import expand
from shieldbench.planning.cells import SettingPlanner
from shieldbench.planning.parsing import Parsed
from shieldbench.planning.plan import Plan
from shieldbench.planning.schema import collecting
from shieldbench.planning.source import Problem, Source, Tree


def make_plan(source: Source) -> Plan:
    plan = Plan(name=str(source.tree["name"]), description=str(source.tree.get("description", "")))
    filled: dict[str, Tree] = {}
    problems: list[Problem] = []
    has_scenarios = source.tree.get("scenarios") is not None
    try:
        for name, scenario in expand.scenarios(source.tree).items():
            found: list[Problem] = []
            with collecting(found):
                for swept, tree in expand.settings(scenario):
                    parsed = Parsed(tree, source.path.parent, found)
                    if parsed.task and None not in parsed.named.values():
                        SettingPlanner(plan, parsed, name if has_scenarios else None, swept).add_all()
                    if not found:
                        filled.setdefault(name, expand.with_defaults(scenario, parsed.complete))
            problems += [_within_scenario(source.tree, name, problem) for problem in found]
    except Problem as problem:
        problems.append(problem)
    if problems:
        raise source.refuse(problems)
    if not has_scenarios:
        plan.suite = filled[expand.ONLY_SCENARIO]
    else:
        own = {
            name: {k: v for k, v in tree.items() if k not in ("name", "description")} for name, tree in filled.items()
        }
        plan.suite = {"name": plan.name, "description": plan.description, "scenarios": own}
    return plan


def _within_scenario(tree: Tree, name: str, problem: Problem) -> Problem:
    if tree.get("scenarios") is None:
        return problem
    if problem.key.partition(".")[0] in tree["scenarios"][name]:
        return Problem(f"scenarios.{name}.{problem.key}", problem.message)
    return Problem(problem.key, f"{problem.message} (in scenario {name})")
