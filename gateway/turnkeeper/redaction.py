"""Striking secrets from text that is about to be logged, stored or shown."""

import re
from collections.abc import Iterable
from urllib.parse import quote

# Anything shorter is a placeholder, such as the "x" that local model servers take for a key.
_SHORTEST_SECRET = 4
_URL_CREDENTIALS = r"(?<=://)[^/\s@]{1,256}(?=@)"


class Redactor:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        self._forms: set[str] = set()
        self.learn(secrets)

    def learn(self, secrets: Iterable[str]) -> None:
        """None is ever forgotten: one that has left the config may still be valid."""
        self._forms |= {
            form
            for secret in secrets
            if len(secret) >= _SHORTEST_SECRET
            for form in (secret, quote(secret), quote(secret, safe=""))
        }
        longest_first = sorted(self._forms, key=len, reverse=True)
        self._pattern = re.compile("|".join([_URL_CREDENTIALS, *map(re.escape, longest_first)]))

    def __call__(self, text: str) -> str:
        return self._pattern.sub("[redacted]", text)
