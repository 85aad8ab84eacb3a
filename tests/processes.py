"""Runs a program that has to succeed."""

import subprocess


def run(*command: object, env: dict[str, str] | None = None, timeout: float | None = None) -> str:
    """Gives what it printed."""
    words = [str(word) for word in command]
    done = subprocess.run(words, env=env, timeout=timeout, capture_output=True, text=True)
    assert done.returncode == 0, f"{words}\n{done.stdout}{done.stderr}"
    return done.stdout
