"""What a machine must have installed to give the results that the driver's keys promise."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

from shieldbench.contracts.plugin import Parameters
from shieldbench.execution.job import Job
from shieldbench.sources.code import PLUGIN_FILE, code_of, library_version, makers, syntax_of
from shieldbench.sources.shipping import files_of, origin
from shieldbench.usercode.packages import own_packages, plugin_packages, top_level

_used: dict[str, str] = {}
"""The code of each lasting module, as of the first job in this process that named it."""


@dataclass(frozen=True)
class Requirements:
    libraries: dict[str, str]
    """Versions by import name."""
    modules: dict[str, str]
    """Digests of code, by module name, for the modules that do not come with the jobs."""

    @classmethod
    def of(cls, parts: Iterable[Parameters]) -> Self:
        examples = {maker: part for part in parts for maker in makers(part)}
        codes = [code_of(maker) for maker in (*examples, Job)]
        sent = {path for part in examples.values() if origin(part) for path in files_of(part)}
        modules = {
            module.name: module.syntax.digest
            for code in codes
            for path, module in code.modules.items()
            if path not in sent and module.name != PLUGIN_FILE
        }
        return cls({name: version for code in codes[:-1] for name, version in code.libraries.items()}, modules)

    def unmet(self) -> list[str]:
        """What this machine lacks or has otherwise, a line for each package."""
        problems = {}
        for name, wanted in self.libraries.items():
            found = library_version(name)
            if found != wanted:
                problems[name] = f"has {name} {found}, not {wanted}" if found else f"lacks {name} {wanted}"
        for module, wanted in self.modules.items():
            found = syntax_of(module)
            if found != wanted:
                problems.setdefault(
                    top_level(module), f"has another version of {module}" if found else f"lacks {module}"
                )
        return list(problems.values())

    def outdate_this_process(self) -> bool:
        """Whether it may hold an import from before an edit, as workers that outlive a run can."""
        lasting = own_packages() | plugin_packages()
        modules = {module: syntax for module, syntax in self.modules.items() if top_level(module) in lasting}
        return any(_used.setdefault(module, syntax) != syntax for module, syntax in modules.items())
