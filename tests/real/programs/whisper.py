"""Whisper behind `transformers serve`, and Piper to speak to it, in a virtual environment of their
own. Only `install` goes beyond loopback. Run as a script, this speaks.
"""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

MODEL = "openai/whisper-tiny"
PACKAGES = (
    "torch==2.13.0",
    "transformers[serving]==5.27.1",
    "librosa==0.11.0",
    "soundfile==0.14.0",
    "python-multipart==0.0.37",
    "requests==2.34.2",
    "piper-tts==1.8.0",
    "onnxruntime==1.32.0",
)

_HOME = Path(__file__).parents[3] / ".cache" / "whisper-5.27.1"
_PYTHON = _HOME / "bin" / "python"
_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
_OPUS_RATE = 24_000
_QUIET = {
    "HF_HOME": str(_HOME / "models"),
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_DISABLE_UPDATE_CHECK": "1",
    "ORT_DISABLE_TELEMETRY": "1",
}
_OFFLINE = _QUIET | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "PATH": os.defpath}


def install():
    from tests.real.programs.venvs import install_once  # This file also runs in that environment.

    def fetch_the_model():
        subprocess.run([_PYTHON, "-I", __file__], env=os.environ | _QUIET, check=True)

    install_once(_HOME, *PACKAGES, then=fetch_the_model)


@contextmanager
def serving(port, log):
    options = ("--host", "127.0.0.1", "--port", str(port), "--device", "cpu")
    command = [_HOME / "bin" / "transformers", "serve", *options]
    with log.open("wb") as output:
        # In a group of its own, since the model runs in a child.
        server = subprocess.Popen(
            command, env=_OFFLINE, stdout=output, stderr=output, start_new_session=True
        )
    try:
        yield server
    finally:
        if server.poll() is None:
            os.killpg(server.pid, signal.SIGKILL)
        server.wait()


def spoken(words):
    """As Ogg Opus, which is what a phone records."""
    command = [_PYTHON, "-I", __file__, words]
    return subprocess.run(command, env=_OFFLINE, stdout=subprocess.PIPE, check=True).stdout


def _download():
    from huggingface_hub import hf_hub_download, snapshot_download

    snapshot_download(MODEL, allow_patterns=["*.json", "*.txt", "*.safetensors"])
    for name in (_VOICE, f"{_VOICE}.json"):
        hf_hub_download("rhasspy/piper-voices", name, local_dir=_HOME / "voices")


def _speak(words):
    import io

    import numpy
    import soundfile
    import soxr
    from piper import PiperVoice, SynthesisConfig

    voice = PiperVoice.load(_HOME / "voices" / _VOICE)
    steady = SynthesisConfig(noise_scale=0, noise_w_scale=0)  # The same sound every time.
    sound = numpy.concatenate([it.audio_float_array for it in voice.synthesize(words, steady)])
    sound, file = soxr.resample(sound, voice.config.sample_rate, _OPUS_RATE), io.BytesIO()
    soundfile.write(file, sound, _OPUS_RATE, format="OGG", subtype="OPUS")
    sys.stdout.buffer.write(file.getvalue())


if __name__ == "__main__":
    _speak(sys.argv[1]) if sys.argv[1:] else _download()
