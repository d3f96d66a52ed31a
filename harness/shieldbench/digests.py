"""Short names for content."""

import hashlib
import json
from typing import Any

DIGEST_LENGTH = 32


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:DIGEST_LENGTH]


def digest_data(data: Any) -> str:
    """The digest of anything that JSON can hold. The order of a dict's keys does not count."""
    return digest(json.dumps(data, sort_keys=True).encode())
