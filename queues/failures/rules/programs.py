"""These rules know crashes, the errors of programs themselves, and what launchers say of both."""

from functools import partial

from queues.failures.causes import CauseType
from queues.failures.rule import Priority, Rule

_error = partial(Rule, CauseType.EXCEPTION, summary="The program stopped with {}")
_vague = partial(Rule, None, priority=Priority.VAGUE)

# An exception's class starts the line, or follows the prefix of a logger or a progress bar.
EXCEPTION_LINE = (
    r"(?:^|[\]):|] ?|^\S+ )((?:[a-z_]\w{0,40}\.){0,8}(?:[A-Z_]\w{0,60}(?:Error|Exception)|Exception"
    r"|[a-z]{1,20}\.[Ee]rror|(?:errors|exceptions)\.[A-Z]\w{1,60}|StopIteration|BadZipFile)"
    r"(?:\(\w+\))?(?::(?: .*)?)?)$"
)

CRASHES = (
    Rule(
        CauseType.ILLEGAL_INSTRUCTION,
        "Illegal instruction | SIGILL | exitcode: -4) | forrtl: severe (168)"
        " | caught illegal operation | =   EXIT CODE: 132"
        " | compiled to use AVX | verify that both the operating system and the processor support"
        " | built using AVX instructions | CPU ISA level is lower than required",
        unless="(?i)CUDA|handler for",
    ),
    Rule(
        CauseType.SEGFAULT,
        "Segmentation fault | SIGSEGV | segfault | Segmentation violation | exitcode: -11"
        " | Caught signal 11 | return code = -11 | signal number 11 SEGV | KILLED BY SIGNAL: 11"
        " | =   EXIT CODE: 139 | Received signal 11 | invalid memory reference"
        " | terminated with signal 11 at",
        unless="(?i)handler for|install|may |might |could |avoid|segfault[_.]",
    ),
    Rule(
        CauseType.SEGFAULT,
        "Bus error | SIGBUS | MPT: Received signal 7",
        "The program crashed with a bus error.",
        advice="Check that /dev/shm is not full, and that no file it uses changed while it ran.",
    ),
    Rule(
        CauseType.SEGFAULT,
        "double free or corruption | free(): invalid | malloc(): corrupted | corrupted size vs"
        " | munmap_chunk(): invalid | stack smashing detected | corrupted double-linked list"
        " | free(): double free | malloc(): invalid | malloc(): memory corruption"
        " | realloc(): invalid | malloc(): unaligned | buffer overflow detected ***",
        "The program crashed after corrupting its memory.",
        advice="Run a debug build under AddressSanitizer or Valgrind.",
    ),
    # A shell adds 128 to the number of the signal that ended its child, and Python negates it.
    *(
        Rule(
            kind,
            "exit code | exit status | err code | return value | return code | returncode",
            when=rf"(?i)(?:code|status|value)[:= (]{{1,3}}(?:{statuses})\b",
            priority=Priority.HINT,
            survivable=True,
        )
        for kind, statuses in (
            (CauseType.ILLEGAL_INSTRUCTION, "132"),
            (CauseType.SEGFAULT, "135|139|-7|-11"),
        )
    ),
    _error(
        "illegal memory access | device-side assert triggered | Memory access fault by GPU",
        summary="A GPU kernel crashed: {}.",
        detail="(illegal memory access|device-side assert|Memory access fault)",
        advice="Run it with CUDA_LAUNCH_BLOCKING=1 to see where; a bad index is the usual reason.",
        unless="Test (?:CUDA|HIP) failure",
    ),
    _error(
        "Floating point exception | Floating-point exception",
        summary="The program crashed with a floating point exception.",
        unless="are signalling",
    ),
)

TRACEBACK = _vague(
    "Traceback (most recent call last)",
    "The program stopped with a Python traceback.",
    survivable=True,
)
SIGNALLED = _vague(
    "death signal | KeyboardInterrupt | SignalException | forrtl: error (78) | forrtl: error (69)",
    "The program was stopped by a signal.",
    in_warnings=True,
    survivable=True,
)
STEP_ABORTED = _vague("Job step aborted", "A step was stopped.", survivable=True)
TASK_FAILED = _vague(
    "DUE TO TASK FAILURE | exited on signal | BAD TERMINATION OF ONE OF YOUR | ChildFailedError"
    " | exited with non-zero | terminate called after throwing | : Aborted | failed (exitcode"
    " | Error executing process | Error in rule | a job execution failed | Execution halted"
    " | Aborted (core dumped) | Aborted    | make: *** | Command exit status: | Command error:",
    "A task failed, and the others were stopped.",
)
EXCEPTION = _error(
    "Error | Exception | StopIteration | BadZipFile",
    detail=EXCEPTION_LINE,
    when=EXCEPTION_LINE,
    # multiprocessing prints the first as it tidies up, and the second is a measurement.
    unless=r"busy: '\.nfs|Error: -?[0-9]+\.[0-9]",
    survivable=True,
)
# This is Python's argparse.
ARGUMENTS = _error(
    ": error: ",
    summary="The program refused its arguments: {}",
    detail=": error: (.*)",
    advice="Correct the command line in the job's script.",
    when=": error: (?:unrecognized arguments|the following arguments|argument )",
)

ERRORS = (
    TRACEBACK,
    SIGNALLED,
    STEP_ABORTED,
    TASK_FAILED,
    _vague(
        "Exited with exit code",
        "A task ended with exit status {}.",
        "exit code ([0-9]{1,3})",
        when="srun: error: ",
    ),
    _error("Exception in thread ", detail=r'" (.*)', when=r'thread "main" \S'),
    _error(
        "CalledProcessError | BrokenPipeError | ProcessExitedException | ProcessRaisedException"
        " | exited unexpectedly | See root cause above | BrokenProcessPool | ActorDiedError"
        " | RayActorError | EngineDeadError | WorkflowError | KilledWorker | RayTaskError"
        " | in DataLoader worker process | Error in replica ",
        detail=EXCEPTION_LINE,
        when=EXCEPTION_LINE,
        advice="Look for what the process that ended printed, here or in its own log.",
        priority=Priority.SYMPTOM,
        survivable=True,
    ),
    EXCEPTION,
    ARGUMENTS,
)
