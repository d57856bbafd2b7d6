"""What the gateway and `serve` say to each other, beside the platform's own protocol."""

import hmac
from collections.abc import Mapping
from hashlib import sha256

# On an update that the gateway posts.
TURN = "Turnkeeper-Turn"
MESSAGE = "Turnkeeper-Message"
ATTEMPT = "Turnkeeper-Attempt"
MODE = "Turnkeeper-Mode"
"""Either "attach" or "cancel". Neither starts a handler."""
DIGEST = "Turnkeeper-Digest"
SIGNATURE = "Turnkeeper-Signature"
"""Of the headers, so that a stranger's body need not be read."""

LINES = "application/x-turnkeeper-lines"
"""The type of serve's response: a JSON object on each line, whose last is "done" or "error"."""

# On a call that the bot makes. Those of a handler also have MESSAGE and ATTEMPT.
RUN = "Turnkeeper-Run"
"""Names one run of a handler, or is NO_RUN or LATE."""
NO_RUN = "none"
LATE = "late"
"""Its handler has just ended, having made no call that acts."""
LATE_WITHIN = 60
"""For how many seconds after such an end a call counts as late."""
TICKET = "Turnkeeper-Ticket"
"""The same in each try of one call."""
TRY = "Turnkeeper-Try"

WAIT = "Turnkeeper-Wait"
"""On the gateway's response: make this call again in so many seconds."""
ACTED, PASSED = "acted", "passed"
"""RUN on the gateway's response. A read, or a sign of typing, only passes."""

STEPS = ".steps/"
"""Under a bot's API root, where `serve` keeps a step of its own."""
MADE = "made/"
"""Under STEPS, where it tells of a call that it had to make by itself."""


def derived_secret(token: str) -> str:
    return sha256(f"turnkeeper:{token}".encode()).hexdigest()


def signed(secret: str, turn: str, mode: str, body: bytes) -> dict[str, str]:
    named = {TURN: turn, MODE: mode, DIGEST: digest(body)}
    headers = {name: value for name, value in named.items() if value}
    return {**headers, SIGNATURE: signature(secret, headers)}


def signature(secret: str, headers: Mapping[str, str]) -> str:
    text = "\n".join(headers.get(name, "") for name in (TURN, MODE, DIGEST))
    return hmac.new(secret.encode(), text.encode(errors="replace"), sha256).hexdigest()


def digest(body: bytes) -> str:
    return sha256(body).hexdigest()
