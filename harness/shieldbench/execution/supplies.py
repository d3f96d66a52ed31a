"""Files that jobs on other machines turn out to need. A job that looked for one in vain runs again with it."""

from pathlib import Path

from shieldbench.sources.reads import Reads, examine, listed
from shieldbench.sources.shipping import Bundle, Shipment, belongs_with

EMPTY_FOLDER = ".keep"
"""A hidden file, which no listing counts, makes its folder exist."""


class Supplies:
    """Only what a job has opened is sent with its content. A file that it has merely seen is sent empty."""

    def __init__(self) -> None:
        self.files: Bundle = {}

    def add_lacking(self, reads: Reads, sent: Shipment) -> bool:
        """Whether the job met other files than are here, and now can be given them."""
        wanted: Bundle = {}
        for read in reads.paths:
            path = read.path
            near = any(belongs_with(folder, path) for folder in reads.folders)
            if near and path.exists() and examine(read.aspect, path) != read.found:
                if read.aspect == "content":
                    wanted[str(path)] = path.read_bytes()
                else:
                    seen = [path, *listed(path)] if read.aspect == "listing" else [path]
                    wanted = dict.fromkeys(map(_placeholder, seen), b"") | wanted
        lacking = {name: content for name, content in wanted.items() if _adds_to(sent.files.get(name), content)}
        self.files |= {name: content for name, content in lacking.items() if _adds_to(self.files.get(name), content)}
        return bool(lacking)


def _placeholder(path: Path) -> str:
    return str(path / EMPTY_FOLDER if path.is_dir() else path)


def _adds_to(present: bytes | None, content: bytes) -> bool:
    return present is None or (bool(content) and not present)
