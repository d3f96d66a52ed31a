"""Keeps secrets out of messages, reports and MLflow."""

import os
import re
from urllib.parse import unquote

HIDDEN = "***"
SHORTEST_SECRET = 6
_USER = re.compile(r"(?<=://)[^/\s]*@")
_QUERY = re.compile(r"(?i)([?&][\w.-]*(?:token|secret|pass|pwd|key|sig|credential|auth)[\w.-]*=)[^&\s'\"]+")
_VARIABLE = re.compile(r"(?i)TOKEN|SECRET|PASSW|CREDENTIAL|(?:^|_)(?:APIKEY|KEY|PASS)(?:_|$)|_PWD$")


def without_credentials(text: str) -> str:
    """The text, with the user, password and tokens taken out of every URI in it."""
    return _QUERY.sub(rf"\1{HIDDEN}", _USER.sub("", text))


def redact(message: str, *uris: str | None) -> str:
    """Also hide the values of secret environment variables, and the passwords of `uris`, wherever they stand."""
    values = {value for name, value in os.environ.items() if _VARIABLE.search(name)}
    for uri in filter(None, uris):
        login = uri.partition("://")[2].rpartition("@")[0]
        password = login.partition(":")[2]
        if password:
            values |= {password, unquote(password)}
            message = message.replace(f":{password}@", "@")
    message = without_credentials(message)
    for secret in sorted(values, key=len, reverse=True):
        if len(secret) >= SHORTEST_SECRET:
            message = message.replace(secret, HIDDEN)
    return message
