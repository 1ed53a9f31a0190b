"""These rules know how programs announce an error of their own, when it is not an exception."""

from functools import partial

from queues.failures.causes import CauseType
from queues.failures.rule import Priority, Rule

_banner = partial(
    Rule,
    CauseType.EXCEPTION,
    summary="The program stopped with this error: {}",
    detail=r"(?:what\(\): +)?([\w/].*)",
)

_LANGUAGES = (
    _banner("what(): | Fortran runtime error | forrtl: severe | panicked at | ERROR: LoadError"),
    _banner("Assertion", when=r"Assertion .*failed"),
    _banner("ERROR STOP | panic: | OMP: Error #", when="^(?:ERROR STOP|panic: |OMP: )"),
    _banner(
        "syntax error | unbound variable | bad substitution | unexpected EOF | Text file busy"
        " | cannot execute binary file | Exec format error | Argument list too long",
        when=r"line [0-9]+: |execve\(\)|: Text file busy$",
    ),
    # R and MATLAB
    _banner("Error in | Error using", when=r"^\W{0,2}Error (?:in .*[ `]:|in \S+ \(line |using )"),
    _banner(
        "Undefined function | Unrecognized function or variable | Index exceeds",
        when=r"^\W{0,2}(?:Un\w+ function (?:or variable )?'|Index exceeds (?:matrix|the|array))",
    ),
    # Perl
    _banner("Died at | died with ret | ERROR in file", when=r" line [0-9]|died with ret"),
    _banner(
        "Error: ",
        detail=r"(?i)error: (.*)",
        when="^(?:ERROR|Error): ",
        near=r"Execution halted|\.cpp:[0-9]+\)|Stacktrace:|MPI_A(?:BORT|bort)",
    ),
)

_PROGRAMS = (
    # GROMACS
    _banner(
        " in user input: | File input/output error: | System I/O error: | Range checking error"
        " | Software inconsistency error: | (bug): | Feature not implemented:"
        " | Simulation instability detected: | Requested tolerance cannot be achieved:",
        when=r"^[A-Z][\w /()]{1,40}:$",
    ),
    # LAMMPS, VASP, Quantum ESPRESSO, Gaussian, ORCA and CP2K
    _banner(
        "ERROR on proc | I REFUSE TO CONTINUE | VERY BAD NEWS! internal error | ZBRENT: fatal"
        " | Error EDDDAV | Error in routine | UNRECOVERABLE ERROR | Error termination via"
        " | Error termination request | finished by error termination | [ABORT]",
        when="on proc|REFUSE|NEWS|ZBRENT|EDDDAV|Error in routine|UNRECOVERABLE|rror term|ABORT",
        unless="IBZKPT",  # VASP goes on after some of these.
    ),
    _banner("EEEEEEE  RRRRRR", summary="VASP stopped with an error, which follows this banner."),
    # WRF, CESM, FMS, OpenFOAM, AMReX, MFEM, PETSc, GATK and STAR
    _banner(
        "FATAL CALLED FROM | ENDRUN: | FATAL from PE | FOAM FATAL | amrex::Abort:: | amrex::Error::"
        " | MFEM abort: | USER ERROR has occurred | EXITING because of | EXITING: FATAL",
    ),
    _banner("PETSC ERROR: --", when="Error Message", near=r"\A(?![\s\S]*[Ss]ignal)"),
    _banner(
        "Fatal error",
        when=r"^\W{0,8}(?:Fatal [Ee]rror|FATAL ERROR) ?[:!]|^fatal error: |[0-9]: fatal error: ",
    ),
    _banner("FATAL: ", when="^FATAL:   "),  # Apptainer
    _banner(
        "Batch job submission failed | Unable to create step for | Unable to allocate resources"
        " | srun: fatal: ",
        unless="already completing|expired",
        survivable=True,
    ),
)

# Programs that go on print these too, so they count only as the last words before a failure.
_last = partial(_banner, priority=Priority.HINT, survivable=True)
LAST_WORDS = (
    _last(
        "error | fatal | critical | abort",
        when=r"^(?:[\W\d]{0,40}|[\[(]?[\w./:+, -]{1,60}[\]):] +)"
        r"(?:(?:ERROR|FATAL|CRITICAL|ABORT)\b|(?:[Ee]rror|[Ff]atal) ?[:,!\]=]).{0,80}[A-Za-z]{3}",
        # These are lines of Slurm, of tools that run beside the program, and measurements.
        unless=r"[0-9]\] error: |^error: \*|ERROR[_=]"
        r"|(?i:srun|slurm|going to /tmp|wandb|petsc|ld\.so"
        r"|torch\.distributed|elastic|dependency resolver|ioctl|conda\.cli|not a git repo"
        r"|\b(?:no|0) error|error\W+(?:none|nan|inf|[0-9]+\.[0-9]))",
    ),
    _last("[E:: | (ERR): ", when=r"^\[E::\w|^\(ERR\)"),  # HTSlib, Bowtie and HISAT
    _last(
        ": invalid option | : unrecognized option | : option requires an argument",
        unless=r"^(?:ps|ls|grep|tput|[\w/]*sh): |line [0-9]",
    ),
    # Perl's die and warn print the same form.
    _last(
        ".pl line | .pm line ",
        when=r"(?i)error|fail|can't|cannot|could ?n|unable|invalid|undefined sub",
        unless="uninitialized|global destruction|locale",
    ),
)

RULES = (*_LANGUAGES, *_PROGRAMS, *LAST_WORDS)
