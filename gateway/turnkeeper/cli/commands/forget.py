"""`turnkeeper forget`: erase what the gateway holds about a chat."""

from turnkeeper.cli import display
from turnkeeper.cli.access import act, find_site, require_store
from turnkeeper.cli.setup import ConfigOption, StoreOption
from turnkeeper.cli.terminal import (
    AdapterArgument,
    ChatArgument,
    Failure,
    JsonOption,
    YesOption,
    confirmed,
    print_json,
)


def forget(
    adapter: AdapterArgument,
    chat: ChatArgument,
    yes: YesOption = False,
    as_json: JsonOption = False,
    config: ConfigOption = None,
    store: StoreOption = None,
) -> None:
    """Erase a chat's messages, history and files from the store."""
    require_store(find_site(config, store))
    if not yes and not confirmed(f"Erase chat {chat} on {adapter}, for good?"):
        raise Failure("nothing was erased; --yes skips the question")
    erased = act(config, store, lambda operator: operator.forget(adapter, chat))
    if as_json:
        print_json({"messages": erased})
    elif erased:
        display.say(
            "ok", f"Erased {display.counted(erased, 'message')} of chat {chat} on {adapter}."
        )
        display.new_console().print("  The platform and the agent keep their own copies.")
    else:
        display.say("none", f"The store held no message of chat {chat} on {adapter}.")
