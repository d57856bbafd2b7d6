"""Reading counts of tokens, under the names that models' APIs give them."""

from turnkeeper import Usage


def usage_in(counts: object) -> list[Usage]:
    """One event, or none if nothing is counted there."""
    if not isinstance(counts, dict):
        return []
    usage = Usage(
        counts.get("input_tokens") or counts.get("prompt_tokens") or 0,
        counts.get("output_tokens") or counts.get("completion_tokens") or 0,
    )
    return [usage] if usage != Usage() else []
