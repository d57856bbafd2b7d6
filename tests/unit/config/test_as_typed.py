"""The keys of a public bot and of transcription, as people type them."""

import pytest

from turnkeeper import Config, ConfigError

SERVER = {"base_url": "http://127.0.0.1:1/v1", "model": "m"}


def load(tmp_path, adapter=(), transcription=(), notices=()):
    settings = {
        "agents": {"echo": {}},
        "adapters": {"web": dict(adapter)},
        "transcription": SERVER | dict(transcription),
        "notices": dict(notices),
    }
    return Config.from_dict(settings, folder=tmp_path)


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [("rate", "20 / 10 M", (20, 600)), ("reaction", " 👀 ", "👀"), ("greeting", " \n", "")],
)
def test_an_adapters_keys(tmp_path, key, typed, meant):
    assert getattr(load(tmp_path, {key: typed}).adapters["web"].settings, key) == meant


@pytest.mark.parametrize(
    ("key", "typed", "meant"),
    [
        ("language", "pt_BR", "pt"),
        ("language", "auto", ""),
        ("model", " m ", "m"),
        ("base_url", "http://127.0.0.1:1/v1/audio/transcriptions/", "http://127.0.0.1:1/v1"),
    ],
)
def test_the_keys_of_transcription(tmp_path, key, typed, meant):
    assert getattr(load(tmp_path, transcription={key: typed}).transcription, key) == meant


@pytest.mark.parametrize(
    ("typed", "fix"),
    [
        ({"adapter": {"rate": "20/10"}}, 'rate: .* like "20/10m"'),
        ({"adapter": {"rate": "1/99999999999999999999d"}}, "up to a year"),
        ({"adapter": {"group_context": True}}, "group_context: write how many"),
        ({"transcription": {"language": "Spanish"}}, 'language: write a code like "es"'),
        ({"notices": {"es": {"new": "a"}, "ES": {"stopped": "b"}}}, "another table"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, typed, fix):
    with pytest.raises(ConfigError, match=fix):
        load(tmp_path, **typed)
