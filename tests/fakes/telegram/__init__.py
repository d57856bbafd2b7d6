"""A Telegram Bot API server on loopback, with the users' side of its chats and with faults.

    async with FakeTelegram() as telegram:      # point a client at .url and .token
        asked = telegram.user_says(7, "hello")
        await telegram.until(lambda: telegram.sent)
        assert telegram.sent[0].reply_to == asked.id

It follows the Bot API's documentation and, where that is silent, the source of Telegram's server.
It differs from that server in that:

- every offset confirms what is below it, as documented, though the server ignores one that is far
  past its queue;
- a poll that repeats the previous offset is not slowed down, and there are no rate limits;
- bots see every message of a group, as with privacy mode off;
- a webhook is plain HTTP on loopback, gets one update at a time, and is tried again at once;
- `parse_mode` is ignored, though `entities` are not.
"""

from tests.fakes.telegram.server import FakeTelegram

__all__ = ["FakeTelegram"]
