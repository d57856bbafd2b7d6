"""The file: who can read it, when it appears, and what `restore` will not take for one."""

import os
import stat
from pathlib import Path

import pytest

from tests.contract.store.backup import sample
from tests.contract.store.backup.conftest import unwatched
from turnkeeper.core.record.message import FORMAT
from turnkeeper.store.backup import archive, records
from turnkeeper.store.backup.records import BackupError

ONE_OF_EACH = [
    records.State("space", "key", "value", 1.5),
    records.Message(
        "m1", 7, b"body", [b"entry"], ["tag"], 2, "label", 2.5, 3.5, 4.5,
        [records.Step("step", b"head", b"result")], 9, True,
    ),
    records.File("m1", "digest", b"data", 5.5, True),
    records.Session(
        "chat/1", 6.5, None, True, 3, b"record", ["m1"], 4,
        [records.Mail(4, "m2", b"mail")], [b"said"], b"checkpoint",
    ),
    records.SetAside("chat/1@2", b"unreadable"),
    records.Clock(7.5),
]  # fmt: skip
FORMAT_2 = Path(__file__).with_name("format-2.backup").read_bytes()
"""Those records, as format 2 first had them. It is never written again."""


def read(file, data):
    file.write_bytes(data)
    with archive.opened(file, unwatched) as opened:
        return opened.summary, [record for batch in opened.batches() for record in batch]


def test_a_file_of_format_2_is_read_as_it_was_written(file):
    summary, found = read(file, FORMAT_2)
    assert found == ONE_OF_EACH
    assert (summary.began_at, summary.store, summary.sessions) == (0.5, "redis", 1)


def test_a_file_that_is_cut_anywhere_is_refused(file):
    for length in range(len(FORMAT_2)):
        with pytest.raises(BackupError, match="is cut short" if length else "is empty"):
            read(file, FORMAT_2[:length])


def test_a_file_with_any_byte_changed_or_added_is_refused(file):
    for place in range(len(FORMAT_2) + 1):
        before, after = FORMAT_2[:place], FORMAT_2[place:]
        changed = before + bytes([(after or b"\n")[0] ^ 3]) + after[1:]
        for data in (changed, before + b"\r" + after):
            with pytest.raises(BackupError, match=r"damaged|not a Turnkeeper backup"):
                read(file, data)


def test_a_newer_file_is_refused_whatever_follows_its_first_line(file):
    with pytest.raises(BackupError, match=f"newer Turnkeeper .format {FORMAT + 1};"):
        read(file, b"turnkeeper backup %d\nanything" % (FORMAT + 1))


async def test_it_is_private_from_its_first_byte_and_has_no_name_until_it_is_whole(
    source, tmp_path
):
    await sample.filled(source)
    folder = tmp_path / "backups"
    folder.mkdir()
    seen = set()

    def look(*_):
        seen.update((it.suffix, stat.S_IMODE(it.stat().st_mode)) for it in folder.iterdir())

    mask = os.umask(0)
    try:
        await source.back_up(folder / "store.backup", look)
    finally:
        os.umask(mask)
    assert seen == {(".partial", 0o600)}
    seen.clear()
    look()
    assert seen == {(".backup", 0o600)}
