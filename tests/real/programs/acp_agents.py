"""opencode and qwen-code from npm, each in a home of its own, talking only to a loopback model."""

import json
import os
import platform
import subprocess
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

PACKAGES = ("opencode-ai@1.19.5", "@qwen-code/qwen-code@0.15.10")

_PREFIX = Path(__file__).parents[3] / ".cache" / "acp-agents"
_MODULES = _PREFIX / "node_modules"
_QWEN = _MODULES / "@qwen-code" / "qwen-code"
_SYSTEM = platform.system().lower()
_ARCH = "x64" if platform.machine() == "x86_64" else "arm64"


@dataclass
class RealAgent:
    command: list
    env: dict
    shell_tool: str
    shell_arguments: dict
    image_sign: str = "data:image/png"
    """What the model's request holds where an image has reached the agent."""


def install():
    _PREFIX.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{_PREFIX}.lock"):
        done = _PREFIX / "installed"
        if not done.exists() or done.read_text() != " ".join(PACKAGES):
            flags = ["--ignore-scripts", "--no-audit", "--no-fund", "--prefix", _PREFIX]
            subprocess.run(["npm", "install", *flags, *PACKAGES], check=True)
            done.write_text(" ".join(PACKAGES))


def _write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def opencode(home, base_url):
    config = home / ".config" / "opencode"
    provider = {
        "npm": "@ai-sdk/openai-compatible",
        "options": {"baseURL": base_url, "apiKey": "x"},
        "models": {"m": {"modalities": {"input": ["text", "image"], "output": ["text"]}}},
    }
    settings = {
        "model": "mock/m",
        "enabled_providers": ["mock"],
        "autoupdate": False,
        "share": "disabled",
        "permission": {"bash": "ask"},
        "provider": {"mock": provider},
    }
    _write(config / "opencode.json", settings)
    # Without these it installs a plugin package at start-up, and without rg it downloads that.
    lock = {"packages": {"": {"dependencies": {"@opencode-ai/plugin": "*"}}}}
    _write(config / "package-lock.json", lock)
    (config / "node_modules").mkdir()
    ripgrep = _QWEN / "vendor" / "ripgrep" / f"{_ARCH}-{_SYSTEM}"
    assert os.access(ripgrep / "rg", os.X_OK)
    turned_off = ("MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD", "PROJECT_CONFIG")
    env = {f"OPENCODE_DISABLE_{name}": "1" for name in turned_off} | {
        "npm_config_offline": "true",
        "HOME": str(home),
        "PATH": f"{ripgrep}{os.pathsep}{os.environ['PATH']}",
    }
    program = _MODULES / f"opencode-{_SYSTEM}-{_ARCH}" / "bin" / "opencode"
    return RealAgent([str(program), "acp", "--pure"], env, "bash", {"description": "Wait"})


def qwen_code(home, base_url):
    settings = {
        "privacy": {"usageStatisticsEnabled": False},  # On by default.
        "telemetry": {"enabled": False},
        "general": {"enableAutoUpdate": False},
        "memory": {"enableManagedAutoMemory": False},
        "security": {"auth": {"selectedType": "openai"}},
    }
    _write(home / ".qwen" / "settings.json", settings)
    env = {
        "HOME": str(home),
        "OPENAI_BASE_URL": base_url,
        "OPENAI_API_KEY": "x",
        "OPENAI_MODEL": "m",
        "QWEN_CODE_DISABLE_PRECONNECT": "1",
    }
    command = ["node", str(_QWEN / "cli.js"), "--acp"]
    # It takes a model that it does not know for one that cannot see.
    image_sign = "Unsupported image file"
    return RealAgent(command, env, "run_shell_command", {"is_background": False}, image_sign)
