"""Hides the keys and passwords that can be recognized in a text."""

import re

REDACTED = "[hidden]"
# Each pattern's group is kept, and the rest of its match is redacted.
SECRET_PATTERNS = re.compile(
    "|".join(
        [
            r"(\bshell/)[^/\s\"'<]+",
            r"(\baccounts/reset/[\w-]+/)(?!set-password/)[^/\s\"'<]+",
            r"([?&;](?:key|code|token|password)=)[^&\s\"'<]+",
            r"(Bearer\s+)[\w.~+/=-]{16,}",
            r"(://[^:/\s\"'<]{0,200}:)[^/\s\"<]{1,500}(?=@)",
        ]
    ),
    re.IGNORECASE,
)


def redact_keys(text: str) -> str:
    return SECRET_PATTERNS.sub(lambda found: found[found.lastindex or 0] + REDACTED, text)
