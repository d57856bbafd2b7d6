-- Delete what has expired. It needs no lease, which a full Redis neither grants nor renews.

sweep()
