from turnkeeper.core.record.timeline import current_outcome


async def spent(gateway, message_id):
    """Once the message is closed: its tokens, in and out, by attempt."""
    totals = {}
    for entry in await gateway.timeline(message_id, current_outcome):
        if entry.tokens:
            before = totals.get(entry.attempt, [0, 0])
            totals[entry.attempt] = [before[0] + entry.tokens[0], before[1] + entry.tokens[1]]
    return totals
