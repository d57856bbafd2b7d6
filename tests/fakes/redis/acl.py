"""The ACL lines of the manual, so that tests run with exactly what it says."""

from pathlib import Path

MANUAL = Path(__file__).parents[3] / "docs" / "redis.md"
PASSWORD = "PASSWORD"


def documented_rules(user):
    lines = MANUAL.read_text().splitlines()
    [line] = [line for line in lines if line.startswith(f"user {user} ")]
    return line.split()[2:]


def add_user(servers, namespace="turnkeeper", user="turnkeeper"):
    """Returns the login. Only the namespace differs from the manual."""
    rules = [rule.replace("{turnkeeper}", f"{{{namespace}}}") for rule in documented_rules(user)]
    for server in servers:
        server.command("ACL", "SETUSER", user, *rules)
    return f"{user}:{PASSWORD}"


def add_sentinel_user(sentinels):
    """Returns the URL's options."""
    add_user(sentinels, user="turnkeeper-sentinel")
    return {"sentinel_username": "turnkeeper-sentinel", "sentinel_password": PASSWORD}
