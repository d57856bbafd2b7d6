import pytest

from turnkeeper_adapters.agents.acp.question import Description


def question(*updates):
    description = Description()
    for update in updates:
        description = description.updated(update)
    return description.question()


def diff(path, old, new):
    return {"type": "diff", "path": path, "oldText": old, "newText": new}


def test_a_long_edit_hides_neither_another_file_nor_its_change():
    edits = [diff("/big", None, "line\n" * 9000), diff("/key", "a", ""), diff("/ci", "on", "off")]
    text = question({"title": "Editing files", "content": edits, "rawInput": {"x": "y" * 9000}})
    assert text.startswith("Editing files\nWrite /big\nEmpty or delete /key\nChange /ci\n")
    assert text.endswith("are not shown)\nIn /key:\n-a\nIn /ci:\n-on\n+off")
    assert 2700 < len(text) <= 2800


def test_two_changes_far_apart_in_a_long_file_are_both_shown():
    lines = "".join(f"{number}\n" for number in range(50_000))
    text = question({"content": [diff("/a", f"x\n{lines}y", f"X\n{lines}Y")]})
    assert text.endswith("-x\n-y\n+X\n+Y")


@pytest.mark.parametrize("length", [5, 100, 5000])
def test_whatever_does_not_fit_is_counted(length):
    edits = [diff(f"/{number}".ljust(length, "d"), "a" * 999, "b") for number in range(500)]
    note = {"type": "content", "content": {"type": "text", "text": "n" * 9000}}
    text = question({"title": "t" * 999, "content": [*edits, note], "rawInput": "r" * 9000})
    assert f"… and {500 - text.count('Change /')} more files" in text
    assert "The changes to 495 more files are not shown" in text
    assert len(text) <= 2800


def test_a_command_and_a_path_come_before_a_long_input():
    given = {"description": "d" * 9000, "command": "rm -r /srv", "file_path": "/etc/hosts"}
    assert question({"title": "Run", "rawInput": given}).startswith(
        'Run\n/etc/hosts\n{"command": "rm -r /srv", '
    )


def test_a_request_that_only_gives_a_reason_keeps_what_was_described():
    reason = {"type": "content", "content": {"type": "text", "text": "It is needed."}}
    described = {"title": "Edit", "content": [diff("/a", "1", "2"), diff("/b", "1", "2")]}
    text = question(described, {"content": [reason], "locations": [{"path": "/a"}]})
    assert text.startswith("Edit\nChange /a\nChange /b\n")
    assert text.endswith("+2\nIt is needed.")


def test_a_name_cannot_pass_for_two_or_be_read_backwards():
    text = question({"title": "Read", "locations": [{"path": "/a\n/b\u202etxt.sh"}, 5, {}]})
    assert text == "Read\n/a\\n/b\\u202etxt.sh"
