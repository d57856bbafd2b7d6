"""A dump with its times moved, as if it had been written a minute ago.

Read as it is, a dump would be from the future on one machine, with leases that never run out, and
long expired on another. Only the digits of times change, and they keep their length.
"""

import re
import time
from base64 import b64decode, b64encode
from decimal import Decimal

_AGE = 60
# Seconds since the epoch, or Redis's microseconds. No other stored number is as large.
_TIME = re.compile(r"(?<![\w.])(?:\d{10}|\d{16}|\d\.\d+e\+(?:09|15))(?:\.\d+)?(?!\w)")
_SQLITE_BLOB = re.compile(r"(?<=X')[0-9A-F]+(?=')")
_JSON_IN_BASE64 = re.compile(r'(?<=")(?:eyJ|W3s)[\w+/=]+(?=")')


def redated(dump):
    written = min(Decimal(number) / _unit(number) for number in _TIME.findall(dump))
    seconds = int(time.time()) - _AGE - int(written)

    def moved(text):
        return _TIME.sub(lambda it: f"{Decimal(it[0]) + seconds * _unit(it[0]):f}", text)

    def moved_bytes(data):
        return moved(data.decode("latin-1")).encode("latin-1")

    dump = _SQLITE_BLOB.sub(lambda it: moved_bytes(bytes.fromhex(it[0])).hex(), moved(dump))
    return _JSON_IN_BASE64.sub(lambda it: b64encode(moved_bytes(b64decode(it[0]))).decode(), dump)


def _unit(number):
    return 10**6 if Decimal(number) > 10**12 else 1
