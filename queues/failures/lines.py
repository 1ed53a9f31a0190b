"""This module tells what kind of line a log has, whichever failure it may be about."""

import re

_SHOWN = 400  # characters

_TASK = (
    r"(?:P[0-9]{1,3} +)?[0-9]{1,7}:(?= |$)"  # srun --label
    r"|\[(?:default|rank)?[0-9]{1,7}\]:?"  # torchrun, and MPICH's Hydra
    r"|\[[\w.@,-]{1,80}\](?:\[[\w.:-]{1,90}\])?<std(?:out|err)>:"  # Open MPI
    r"|\(\w{1,60}(?: \w{1,20})? pid=[0-9]{1,9}[^)]{0,40}\)"  # Ray and vLLM
    r"|[\w.-]{1,40}[0-9]:(?= )"  # pdsh, which DeepSpeed uses
)
_TASKS = re.compile(rf"(?:\s{{0,8}}(?:{_TASK})){{0,4}}")
_WARNING = re.compile(
    r"Warning\b|(?<!=)\b(?:WARNING|WARN|INFO|DEBUG|NOTE)\b"
    r"|(?i:\bwarning ?[:\]]|^note:|^hint:|\[(?:info|debug)\]|\blevel=(?:warn|info|debug))"
    r"|^\[?[WI][0-9]{4} |\[W[ 0-9]|(?:^|: )[WI] [\w/.]+:[0-9]+\]"
)
_ERROR = re.compile(r"\b(?:ERROR|FATAL|CRITICAL)\b|\w(?:Error|Exception): |\berror: |\[E[ 0-9]")
_FATAL = re.compile(
    r"(?i)\bfatal\b|what\(\):|forrtl: severe|runtime error|^error in |loading shared|lookup error"
    r"|python[0-9.]{0,5}: can't open file"
)
_CARRIES_ON = re.compile(
    r"(?i)\bretrying\b|will retry|retry loop|will be retried|fall(?:ing|s)? ?back to"
    r"|\bignor(?:ed|ing)\b|\bskipping\b|continuing|non-?fatal|trying again"
    r"|(?:reduc|halv)ing (?:the )?batch"
)
_CODE = re.compile(
    r"(?:raise|except|assert|return|if|elif|import|from|def|class|echo|export) |\++ "
    r"|#SBATCH|File \""
    r"|[\w.]{1,60}\(f?[\"']|f?\"|│|-*> *[0-9]+ "
)
_PROGRESS = re.compile(
    r"(?i)\b(?:epoch|step|iter(?:ation)?|batch)\b[ :=#\[]{1,4}[0-9]|\bloss\b\W{1,4}[0-9]"
    r"|[0-9](?:it/s|s/it)|\" 200 OK"
)
_SUCCESS = re.compile(
    r"(?i)(?:completed|finished|ended|terminated) (?:successfully|normally)|\bnormal termination"
    r"|successfully (?:completed|finished)|\bjob done\.|total wall time:|state ?[:=] ?completed"
    r"|exit ?(?:code|status)\W{1,3}0\b(?!:[1-9])|steps \(100%\) done|Trainer.fit` stopped"
)
_NOT_GOOD_NEWS = re.compile(r"(?i)error|srun: |slurmstepd|abort|\bbut\b|\bnot\b|File \"")


def without_prefixes(line: str) -> str:
    return line[len(_task(line)) :].strip()


def of_same_task(line: str, text: str) -> list[str]:
    """Returns the non-blank lines of `text` that the writer of `line` may have written."""
    task = _task(line).strip()
    found = (one.rstrip() for one in re.split("[\r\n]", text))
    return [one for one in found if without_prefixes(one) and _task(one).strip() in (task, "")]


def is_warning(message: str) -> bool:
    """Says whether the line is a warning. If it has words for both, the first of them decides."""
    warning = _WARNING.search(message) or _CARRIES_ON.search(message)
    if not warning:
        return False
    error = _ERROR.search(message, 0, warning.start())
    return not error or (warning.re is _CARRIES_ON and error[0].isupper())


def is_fatal(message: str) -> bool:
    return bool(_FATAL.search(message))


def says_error(message: str) -> bool:
    return any(word in message.lower() for word in ("error", "exception", "fail"))


def is_quoted_code(message: str) -> bool:
    """Tracebacks and `set -x` repeat code, which may name errors that never happened."""
    return bool(_CODE.match(message))


def is_progress(line: str) -> bool:
    return bool(_PROGRESS.search(line[-_SHOWN:])) and not _NOT_GOOD_NEWS.search(line)


def is_success(line: str) -> bool:
    return bool(_SUCCESS.search(line[-_SHOWN:])) and not _NOT_GOOD_NEWS.search(line)


def clip(text: str, length: int = _SHOWN, keep: int = 0) -> str:
    """Makes text short and printable. What starts at the position `keep` stays."""
    if len(text) > length and keep > length * 3 // 4:
        text = "…" + text[keep - length // 4 :]
    if len(text) > length:
        text = text[: length - 1] + "…"
    return "".join(char if char.isprintable() else " " for char in text)


def _task(line: str) -> str:
    match = _TASKS.match(line)
    return match[0] if match else ""
