"""`turnkeeper run`: the gateway as a process, with its signals and its event loop."""

import asyncio
import gc
import os
import resource
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

import typer
from structlog.typing import FilteringBoundLogger

from turnkeeper.app import Gateway
from turnkeeper.cli.hangups import Hangups
from turnkeeper.cli.setup import LOCAL_ADAPTER, LOCAL_SECRET, Flags, resolve, with_flags
from turnkeeper.config import Config, ConfigError
from turnkeeper.engine.replica.tasks import Tasks, error_fields
from turnkeeper.logs import process_logger
from turnkeeper.redaction import Redactor
from turnkeeper.systemd import notify_systemd

_RELOAD_GRACE = 0.1


@with_flags
def run(
    flags: Flags,
    # For `drill`, whose scratch config holds an agent table written for another folder.
    folder: Annotated[Path | None, typer.Option(hidden=True)] = None,
) -> None:
    """Run the gateway. With no config at all, it serves a slow echo agent on loopback."""
    hangups = Hangups()
    settings = resolve(flags, folder=folder)
    redact = Redactor(settings.secrets())
    # Named outright, so that a file that has gone is an error, and an agent may change directory.
    again = replace(flags, config=Path(settings.source).absolute())

    def read_again() -> Config:
        config = resolve(again, folder=folder)
        redact.learn(config.secrets())
        return config

    serve_and_exit(settings, redact, partial(_serve, settings, hangups, read_again))


def serve_and_exit(
    config: Config, redact: Redactor, serve: Callable[[FilteringBoundLogger], Awaitable[None]]
) -> None:
    raise_open_file_limit()
    with process_logger(config.log.level, redact) as log:
        code = _serve_to_the_end(serve(log), log)
    # An orderly exit would wait for any task or thread of an agent that ignored its cancellation.
    with suppress(OSError):
        sys.stdout.flush()
    os._exit(code)


def _serve_to_the_end(serving: Awaitable[None], log: FilteringBoundLogger) -> int:
    try:
        _new_loop().run_until_complete(serving)
    except SystemExit as error:
        # Its own code might be 0, or the 2 that tells a supervisor not to start us again.
        log.error("an agent or adapter ended the process", **error_fields(error))
        return 1
    return 0


async def _serve(
    config: Config, hangups: Hangups, read_again: Callable[[], Config], log: FilteringBoundLogger
) -> None:
    gateway = Gateway(config, log=log)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, gateway.request_stop)
    async with gateway:
        calm_the_collector()
        if not config.source:
            typer.echo(f"{_how_to_sign_in(gateway)}\n{_how_to_talk(gateway.url)}")
        elif sys.stdout and sys.stdout.isatty():
            typer.echo(_how_to_sign_in(gateway))
        else:
            log.info("console", hint=_how_to_sign_in(gateway))
        notify_systemd("READY", log)
        reloading = Tasks(log)
        reload = partial(_reload, gateway, read_again, log)
        reloading.keep_running(partial(hangups.follow, reload, gateway.request_stop))
        await gateway.wait()
        await reloading.stop(_RELOAD_GRACE)
        notify_systemd("STOPPING", log)


async def _reload(gateway: Gateway, read: Callable[[], Config], log: FilteringBoundLogger) -> None:
    if not gateway.config.source:
        log.warning("there is no config file to reload")
        return
    notify_systemd("RELOADING", log)
    with suppress(ConfigError):  # It is in the log, and in health.
        await gateway.reload(read)
    notify_systemd("READY", log)


def _how_to_sign_in(gateway: Gateway) -> str:
    url = gateway.url.replace("//0.0.0.0:", "//127.0.0.1:").replace("//[::]:", "//[::1]:")
    line, config = f"Console (process {os.getpid()}): {url}/console", gateway.config
    # Anything but a terminal may be a log, which is no place for the token.
    if sys.stdout and sys.stdout.isatty():
        return f"{line}#token={quote(gateway.admin_token, safe='')}"
    if config.server.admin_token:
        return f"{line} (sign in with server.admin_token from {config.source})"
    return f"{line} (sign in with the token in {config.state_dir / 'admin_token'})"


def _how_to_talk(url: str) -> str:
    # The shell reads the secret, so that it stays out of whatever records this line.
    return (
        "Or talk to it with curl:\n"
        f"curl '{url}/adapters/{LOCAL_ADAPTER}?wait=60'"
        f' -H "Authorization: Bearer $(cat {LOCAL_SECRET})"'
        """ -d '{"id": "1", "chat": "me", "text": "hello"}'"""
    )


def _new_loop() -> asyncio.AbstractEventLoop:
    try:
        import uvloop
    except ImportError:
        return asyncio.new_event_loop()
    return uvloop.new_event_loop()


def calm_the_collector() -> None:
    """By default it would go through every open turn, and all that was imported, far too often."""
    gc.freeze()
    gc.set_threshold(20_000)


def raise_open_file_limit() -> None:
    """Each running turn holds a socket, and the usual soft limit is below `max_concurrent`."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
    if soft != resource.RLIM_INFINITY and soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
