"""One request to a platform, or one download from it, and what each way of failing means."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from time import monotonic
from typing import Any, NamedTuple

from aiohttp import ClientTimeout
from yarl import URL

from turnkeeper import (
    NOT_CONNECTED,
    TRANSPORT_ERRORS,
    BadInput,
    ChatHost,
    PlatformError,
    Rejected,
    StoreUnavailable,
    TryLater,
    Unconfirmed,
    parse_json,
    read_body,
    retry_after,
)

MB = 1024**2
CALL_DEADLINE = 30.0
TRANSFER_DEADLINE = 120.0

_MAX_RESPONSE = 16 * MB
_MAX_DEPTH = 100
_MAX_REDIRECTS = 5
_REDIRECTS = (301, 302, 303, 307, 308)


class TooLarge(Unconfirmed):
    """The response went past the size that was allowed for it."""


class _Fields(NamedTuple):
    platform: str
    status: int
    headers: Mapping[str, str]
    body: bytes


class Response(_Fields):
    setting = "base_url"  # Not a field, so that it still unpacks into four.

    def json(self) -> Any:
        """The body's value, or None if it is not JSON."""
        try:
            return parse_json(self.body, _MAX_DEPTH)
        except BadInput:
            return None

    def failure(self, wait: float | None = None) -> PlatformError:
        """What the status alone means: for 429, for 5xx, and for a body that is not the platform's.

        `wait` is the delay that the body of a 429 names. A bare 4xx may be a proxy's, so it says
        nothing about the message or the chat.
        """
        name, status = self.platform, self.status
        if status == 429:
            wait = retry_after(self.headers) if wait is None else wait
            return TryLater(f"{name}'s rate limit was reached (429)", retry_after=wait)
        if status == 413:
            return Rejected(f"the request is too large for {name} (413)")
        if status >= 500:
            return Unconfirmed(f"{name} is not available ({status})", responded=True)
        reason = f"the answer ({status}) is not {name}'s; check {self.setting} and any proxy"
        return Unconfirmed(reason, responded=True) if status < 300 else TryLater(reason)


class Rest:
    """Every failure is a `PlatformError`, with no URL or header in its text or in its chain.

    `setting` is what to check when the platform is not at its address.
    """

    def __init__(self, host: ChatHost, platform: str, setting: str = "base_url") -> None:
        self._host = host
        self._platform = platform
        self._setting = setting

    async def request(
        self,
        method: str,
        url: str | URL,
        *,
        deadline: float = CALL_DEADLINE,
        max_bytes: int = _MAX_RESPONSE,
        **options: Any,
    ) -> Response:
        """Ask once, and return whatever answers. `options` are aiohttp's, such as `json`.

        When a connection drops, aiohttp itself repeats a GET, PUT or DELETE, but never a POST.
        """
        name, setting = self._platform, self._setting
        failure: PlatformError
        try:
            async with self._host.http.request(
                method,
                url,
                timeout=ClientTimeout(total=deadline, sock_connect=min(deadline / 2, 10)),
                allow_redirects=False,
                **options,
            ) as response:
                limit = max_bytes if response.status < 300 else _MAX_RESPONSE
                body = await read_body(response, limit)
                answer = Response(name, response.status, response.headers, body)
                answer.setting = setting
                return answer
        except NOT_CONNECTED as error:
            kind = type(error).__name__
            failure = TryLater(
                f"cannot connect to {name} ({kind}); check the network and {setting}"
            )
        except TimeoutError:
            failure = Unconfirmed(f"{name} did not answer within {deadline:g} s")
        except TRANSPORT_ERRORS as error:
            failure = Unconfirmed(f"the connection to {name} broke ({type(error).__name__})")
        except BadInput:
            failure = TooLarge(f"{name}'s answer is over {max_bytes} bytes", responded=True)
        # Raised out here, since even `from None` keeps the cause, and its URL may hold a token.
        raise failure

    async def download(
        self,
        url: str,
        max_bytes: int,
        *,
        trusted: Iterable[str],
        credentials: Mapping[str, str] | None = None,
        size: int | None = None,
        judge: Callable[[Response], PlatformError | None] | None = None,
    ) -> Response:
        """Fetch a file. The reason of a `Rejected` is worded for the person who sent it.

        `trusted` holds origins, such as a base URL or "https://*.example.com". The URL must be at
        one of them. A redirect may lead elsewhere, but the headers in `credentials` stay behind.
        A file whose stated `size` is past the limit is not asked for. `judge` sees a refusal first,
        for a platform whose body tells more than its status.
        """
        if (size or 0) > max_bytes:
            raise too_large(max_bytes)
        origins = [URL(origin) for origin in trusted]
        place = self.trusted_url(url, origins)
        ends = monotonic() + TRANSFER_DEADLINE
        for _ in range(_MAX_REDIRECTS + 1):
            headers = credentials if _is_at(place, origins) else None
            left = max(ends - monotonic(), 1)
            try:
                response = await self.request(
                    "GET", place, headers=headers, deadline=left, max_bytes=max_bytes
                )
            except TooLarge:
                raise too_large(max_bytes) from None
            if response.status == 200:
                return response
            if response.status not in _REDIRECTS:
                raise (judge and judge(response)) or _why_not_downloaded(response)
            place = _resolve(place, response.headers.get("Location", ""))
        raise Rejected("its address redirects without end")

    def trusted_url(self, url: str, trusted: Iterable[str | URL]) -> URL:
        """A file's address as it is written, or `Rejected` if it is at none of these origins."""
        place = _resolve(URL(), url)
        if not _is_at(place, map(URL, trusted)):
            raise Rejected(f"its address is not {self._platform}'s")
        return place


@contextmanager
def needing_the_store() -> Iterator[None]:
    """For a step of a send that is safe to repeat: without the store, the part waits."""
    try:
        yield
    except StoreUnavailable:
        raise TryLater("the store is unavailable") from None


def too_large(max_bytes: int) -> Rejected:
    return Rejected(f"it is larger than the limit of {max_bytes} bytes")


def _why_not_downloaded(response: Response) -> PlatformError:
    if response.status in (400, 403, 404, 410):
        return Rejected(f"{response.platform} no longer has it")
    if response.status == 401:
        return TryLater(f"{response.platform} refused the token for a file (401); set a new one")
    return response.failure()


def _resolve(base: URL, link: str) -> URL:
    try:
        # Taken as it is written, since a signature may cover its exact form.
        place = base.join(URL(link, encoded=link.isascii() and " " not in link))
        is_web = place.scheme in ("http", "https") and place.host and place.port
        if is_web and "@" not in place.raw_authority:
            return place
    except ValueError:
        pass
    raise Rejected("its address is not valid")


def _is_at(place: URL, origins: Iterable[URL]) -> bool:
    host = (place.host or "").lower()
    for origin in origins:
        name = origin.host or ""
        named = host.endswith(name[1:]) if name.startswith("*.") else host == name
        if named and (place.scheme, place.port) == (origin.scheme, origin.port):
            return True
    return False
