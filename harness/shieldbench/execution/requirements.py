"""What a machine must have installed to give the results that the driver's keys promise."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from shieldbench.contracts.files import FILE_MODULE, Function
from shieldbench.contracts.plugin import Parameters, Plugin
from shieldbench.execution.job import Job
from shieldbench.sources.code import code_of, library_version, syntax_of
from shieldbench.sources.shipping import files_of, origin

_used: dict[str, str] = {}
"""The code of each module, as of the first job in this process that named it."""


@dataclass(frozen=True)
class Requirements:
    libraries: dict[str, str]
    """Versions by import name."""
    modules: dict[str, str]
    """Digests of code, by module name."""
    travelling: frozenset[str]
    """The modules that come with the jobs."""

    @classmethod
    def of(cls, parts: Iterable[Parameters]) -> Self:
        coded = (part for part in parts if isinstance(part, Plugin | Function))
        makers = {part if isinstance(part, Function) else type(part): part for part in coded}
        codes = [code_of(maker) for maker in makers]
        sent = {path for part in makers.values() if origin(part) for path in files_of(part)}
        modules = {name: syntax for code in [*codes, code_of(Job)] for name, syntax in code.syntax.items()}
        return cls(
            {name: version for code in codes for name, version in code.libraries.items()},
            {name: syntax for name, syntax in modules.items() if not name.startswith(FILE_MODULE)},
            frozenset(name for code in codes for name, path in code.files.items() if path in sent),
        )

    def unmet(self) -> list[str]:
        """What this machine lacks or has otherwise, a line for each package."""
        problems = {}
        for name, wanted in self.libraries.items():
            if (found := library_version(name)) != wanted:
                problems[name] = f"has {name} {found}, not {wanted}" if found else f"lacks {name} {wanted}"
        for module, wanted in self.modules.items():
            if module not in self.travelling and (found := syntax_of(module)) != wanted:
                problem = f"has another version of {module}" if found else f"lacks {module}"
                problems.setdefault(module.partition(".")[0], problem)
        return list(problems.values())

    def outdate_this_process(self) -> bool:
        """Whether it may hold an import from before an edit, as workers that outlive a run can."""
        return any(_used.setdefault(module, syntax) != syntax for module, syntax in self.modules.items())
