"""These rules know the messages about a missing command, module, package, library or file."""

from functools import partial

from queues.failures.causes import CauseType
from queues.failures.rule import Rule

_setup = partial(Rule, CauseType.MISSING_COMMAND)
_command = partial(_setup, summary="The program {} was not found.")
_package = partial(Rule, CauseType.MISSING_PACKAGE)
_library = partial(Rule, CauseType.MISSING_LIBRARY)
_file = partial(Rule, CauseType.MISSING_FILE, survivable=True)

_QUOTED = r"""['"‘`]([^'"’`\n]{1,200})['"’`]"""
_PATH = r"""([^\s:'"‘’`]{1,200})(?<!Error)(?<!forrtl)['"’]?"""
_LOGIN_SCRIPT = r"\.bashrc|profile|\.cshrc|\.zshrc"
_SLURM_CARRIES_ON = "going to /tmp|cgroup|TMPDIR"

NO_PYXIS = Rule(
    CauseType.MISSING_COMMAND,
    "unrecognized option",
    "srun does not know the container options, so pyxis is not installed on this cluster.",
    advice="Use Apptainer, or no container.",
    when=r"unrecognized option ['\"`‘]?--container-",
)

NOT_IN_SCRIPT = _file(
    ": No such file or directory",
    "The job's script could not find {}.",
    rf"{_PATH}: No such file",
    when=r": line [0-9]{1,6}: (?:cd: )?[^\s:]{1,200}: No such file",
    unless=_LOGIN_SCRIPT,
)

RULES = (
    NO_PYXIS,
    # Lmod wraps its messages to the terminal's width.
    _setup(
        "Lmod has detected the following error | Unable to locate a modulefile"
        " | module(s) are unknown",
        "The module {} could not be loaded.",
        r"""(?:unknown:|modulefile for|requested:)\s+['"]?([^\s'"]{1,100})""",
        "Look for its name, and what it needs, with `module spider` or `module avail`.",
        survivable=True,
    ),
    _setup(
        "EnvironmentNameNotFound | Could not find conda environment | EnvironmentLocationNotFound",
        "The conda environment {} does not exist.",
        r"environment: (\S{1,200})",
        "Look for its name with `conda env list`.",
        survivable=True,
        never_fatal=True,
    ),
    _setup(
        "before 'conda activate' | not been properly configured to use 'conda",
        summary="The job's shell is not set up for `conda activate`.",
        advice='Put `eval "$(conda shell.bash hook)"` before it in the script.',
        survivable=True,
        never_fatal=True,
    ),
    _library(
        "error while loading shared libraries | cannot open shared object file",
        "The library {} was not found.",
        r"([^\s:'\"]{1,200}): cannot open",
        unless="(?i)LD_PRELOAD|dlerror|mca_base_component|plugin",
        survivable=True,
    ),
    _library(
        "' not found",
        "A library on the node is too old: it lacks {}.",
        "version [`']([\\w.]{1,40})'",
        when=r"\(required by|version [`'](?:GLIBC|CXXABI|GCC|GOMP|GFORTRAN)",
    ),
    _library(
        "symbol lookup error | undefined symbol: ",
        "A library does not match the program: it lacks the symbol {}.",
        r"undefined symbol: (\w{1,60})",
        unless="mca_base_component",
        survivable=True,
    ),
    _library(
        "Could not load library | UnsatisfiedLinkError | unable to load shared object"
        " | Intel MKL FATAL ERROR: Cannot load | oneMKL FATAL ERROR: Cannot load"
        " | is not found or cannot be loaded | libdevice not found | Unable to load any of {lib",
        survivable=True,
    ),
    _package(
        "No module named ",
        "The Python module {} is not installed.",
        r"No module named '?([\w.]{1,100})",
        when=r"Error\b|python[0-9.]{0,5}:",
        survivable=True,
    ),
    _package(
        "there is no package called",
        "The R package {} is not installed.",
        f"called {_QUOTED}",
        survivable=True,
    ),
    _package("could not be found", when="package .{1,100} required by"),
    _package(" in @INC", "The Perl module {} is not installed.", r"Can't locate (\S{1,100}) in"),
    _package(
        "not found in current path | is required but does not seem to be installed",
        "The Julia package {} is not installed.",
        r"Package (\w{1,100})",
    ),
    _package(
        "ClassNotFoundException | NoClassDefFoundError | Could not find or load main class"
        " | ModuleNotFoundError | PackageNotFoundError | DistributionNotFound"
        " | cannot load such file | Cannot find module ",
        survivable=True,
    ),
    _package(
        "ImportError: | pip install | not installed | is required for",
        when=r"(?i)ImportError: .*(?:install|requires|missing optional)"
        r"|error.{0,80}(?:package|module|library).{0,80}(?:not installed|is required for)",
        survivable=True,
    ),
    Rule(
        CauseType.EXCEPTION,
        "ImportError: cannot import name",
        "A Python package has no {}, so its version may be wrong.",
        f"import name {_QUOTED}",
        "Install the version that the program was written for.",
        unless="circular import",
        survivable=True,
    ),
    _command(
        "No such file or directory",
        detail=f"directory: {_QUOTED}",
        near="raise child_exception",
        survivable=True,
    ),
    _command(
        ": No such file or directory",
        detail=rf"{_PATH}: No such file",
        when=r": line [0-9]{1,6}: (?:exec: \S{1,200}|\S{0,200}/bin/[^\s/:]{1,80}): No such file",
        unless=f"{_LOGIN_SCRIPT}|/activate",
        survivable=True,
    ),
    _command(
        " in PATH | in your PATH | in $PATH | in the PATH | on PATH | on the PATH",
        when=r"(?i)(?:error|exception|fatal).{0,200}(?:not found|not find|cannot find|unable to)",
        survivable=True,
    ),
    _command(
        "time: cannot run | failed to run command | activate: No such file",
        detail=rf"{_PATH}: No such file",
        when="No such file",
        unless="/activate: ",
        survivable=True,
    ),
    _command(
        "execve(): ",
        detail=r"execve\(\): (.{1,200}?): No such",
        when="No such file",
        unless="bad interpreter",
    ),
    _command(
        ": command not found | : not found",
        detail=rf"{_PATH}: (?:[Cc]ommand )?not found|command not found: (\S+)",
        when=r"[Cc]ommand not found|: (?:line )?[0-9]+: .{1,200}: not found$",
        unless=f"{_LOGIN_SCRIPT}|NCCL",
        survivable=True,
    ),
    _command(
        ": command",
        detail=rf"{_PATH}: command",
        when=": command(?: not)?$",
        near=r"(?m)command(?: not)?\n.{0,40}\bfound$",  # wrapped
        survivable=True,
    ),
    _command(
        ": bad interpreter | bad interpreter(",
        summary="The interpreter in the script's first line was not found.",
        advice="Check the path after #!, and that the script has no Windows line endings.",
        unless="Permission denied",
    ),
    _command(
        "executable file not found in | unable to find the specified executable"
        " | could not find an executable | execvp error on file | env: | Cannot run program"
        " | could not access | Can't exec | executable found in container",
        detail=rf"(?:on file|env:|exec:?|program) ['\"‘]?{_PATH}",
        when="executable|No such file|mpirun was unable",
        survivable=True,
    ),
)

# A file that cannot be opened for one of these reasons is there. HDF5 gives its own in brackets.
_IS_THERE = (
    r"open file \((?!.{0,400}No such file)|Too many open files|Input/output error|Is a directory"
    "|Stale (?:NFS )?file handle|Resource temporarily unavailable|resource busy|File exists"
)
_NEXTFLOW_TIDIES = r"cannot stat .\.command\."

FILES = (
    Rule(
        CauseType.PERMISSION,
        "Permission denied | PermissionError | Read-only file system | Operation not permitted"
        " | AccessDeniedException | is not writable | EACCES | permissions to write"
        " | permission to access file denied | write permission | insufficient permission"
        " | not have permission | image is not owned by required",
        "The job was denied access to {}.",
        rf"(?:denied|system|permitted): {_QUOTED}|{_PATH}: (?:Permission denied|Read-only)",
        unless=f"{_LOGIN_SCRIPT}|{_SLURM_CARRIES_ON}|ulimit|^(?:rm|rmdir|du|find): ",
        survivable=True,
    ),
    NOT_IN_SCRIPT,
    _file(
        "No such file or directory | FileNotFoundError | FileNotFoundException | can't open file"
        " | NoSuchFileException | forrtl: severe (29) | Cannot open file | Missing input files for"
        " | MissingInputException | does not appear to have a file named",
        "The file or directory {} was not found.",
        rf"(?:directory:|open file|cannot access|cannot stat) {_QUOTED}|{_PATH}: No such file",
        unless=f"{_LOGIN_SCRIPT}|{_SLURM_CARRIES_ON}|{_IS_THERE}|{_NEXTFLOW_TIDIES}"
        "|^(?:rm|rmdir|ls|grep|du): ",
    ),
    _file("cannot open the connection", when=r"^Error in (?:(?:gz)?file|readChar)\("),  # R
    _file(
        "does not exist | not found | doesn't exist | Could not open | Unable to open | Cannot find"
        " | Could not find | Cannot open | No such file | Failed to open"
        " | Can't open | Unable to find | not accessible",
        when=r"(?i)\b(?:error|fatal|exception|in user input:)|Error|Exception|^File '",
        unless=f"{_LOGIN_SCRIPT}|{_SLURM_CARRIES_ON}|{_IS_THERE}|KeyError|symbol not found",
        near=r"(?i)\b(?:file|directory|path|folder)s?\b(?! \")[^\n]{0,200}(?:not exist|not found"
        r"|n't exist)|(?:open|find|such)\b[^\n]{0,40}\b(?:file|directory|script)"
        r"|(?:/[\w.-]{1,80}|\.[a-z]\w{0,4})['\"]? (?:does not|doesn't) exist"
        r"|destination \S{1,200} doesn't exist",
    ),
)
