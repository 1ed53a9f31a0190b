"""This module hides what looks like a secret in a text that is meant to be handed on."""

import re

HIDDEN = "[hidden]"
_ANYWHERE = r"secret|passw(?:or)?d|passphrase|credential|apikey|jwt"
# These are also the words of a model's settings, such as `eos_token_id` and `num_key_value_heads`.
_AT_THE_END = r"(?<!per_)token|(?<![a-z])(?:pass|key|auth)|_pwd"
_IN_CAPITALS = r"(?-i:(?:TOKEN|(?<![A-Z])KEY)_(?!ID\b|VALUE)[A-Z0-9_]{1,40})"
_NAME = rf"(?:(?:{_ANYWHERE})\w{{0,40}}|{_AT_THE_END}|{_IN_CAPITALS})"
_WORD = r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^\s;])+"""  # A quoted part may span lines.
_SECRETS = re.compile(
    "|".join(
        (
            rf"({_NAME}=)(?![0-9,.]{{1,4}}(?:[\s;]|$)){_WORD}",
            rf"""({_NAME}(?:["']?[ \t]*:|["' \t]+=|=(?=[ \t]))[ \t]*)"""
            r"""(?:'[^']*'|"[^"]*"|[|>][-+]?(?:\n +.*)+|(?=\S)).*""",
            rf"(--[\w-]{{0,40}}{_NAME}[ \t]+){_WORD}",
            r"(\b(?:bearer|authorization: basic|wandb login)[ \t]+)[^\s'\"]+",
            rf"(\b(?:login|sshpass)\b[^\n;]{{0,200}}?[ \t](?:-p|password)[ \t]+){_WORD}",
            r"""((?<!\S)(?:-u|--user)[ =]["']?[^\s:]{1,100}:)[^\s"']+""",
            r"(://)[^\s/@]{1,300}(?=@)",
            r"(-----BEGIN [A-Z ]{0,20}PRIVATE KEY-----)[^-]+",
            r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|sk-|xox[a-z]-|AKIA|nvapi-|eyJ)[\w.-]{16,}",
        )
    ),
    re.IGNORECASE,
)


def redact(text: str) -> str:
    return _SECRETS.sub(lambda found: "".join(filter(None, found.groups())) + HIDDEN, text)
