"""This module hides what looks like a secret in a text that is meant to be handed on."""

import re

HIDDEN = "[hidden]"
_NAME = r"(?:(?<!per_)token|secret|pass(?:wd|word|phrase)|(?<![a-z])(?:pass|key|auth)|apikey)"
_SECRETS = re.compile(
    # A quoted value may go on over several lines.
    rf"""({_NAME}["']?[ \t]*[=:][ \t]*)(?:'[^']*'|"[^"]*"|[|>][-+]?(?:\n +.*)+|(?=\S)).*"""
    rf"|(--[\w-]{{0,40}}{_NAME}[ \t]+|\b(?:bearer|authorization: basic|wandb login)[ \t]+)\S+"
    r"|(://)[^\s/@]{1,300}(?=@)"
    r"|()\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-|AKIA|nvapi-)[\w-]{16,}",
    re.IGNORECASE,
)


def redact(text: str) -> str:
    return _SECRETS.sub(lambda found: "".join(filter(None, found.groups())) + HIDDEN, text)
