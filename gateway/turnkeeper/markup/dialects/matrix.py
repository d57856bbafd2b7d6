"""An event's `formatted_body`, which plain text does without."""

import json

from turnkeeper.markup.dialects.html import as_html
from turnkeeper.markup.runs import PLAIN, Run, Written


def write(runs: list[Run]) -> Written:
    if all(run.style == PLAIN for run in runs):
        return Written(None, 0)
    html = as_html(runs)
    # Counted with \u escapes, so that it fits however the event is encoded.
    return Written(html, len(json.dumps(html)))
