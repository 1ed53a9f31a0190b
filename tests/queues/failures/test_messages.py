"""Each line is written after the format in its program's source."""

import pytest

from queues.failures.causes import CauseType
from queues.failures.exits import of_exit
from queues.failures.finder import NEEDLES, find_cause

MESSAGES = {
    "gpu_oom": [
        "torch.OutOfMemoryError: HIP out of memory. Tried to allocate 2.00 GiB.",
        "RuntimeError: CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
        "cupy.cuda.memory.OutOfMemoryError: Out of memory allocating 8,000 bytes",
        "jax.errors.JaxRuntimeError: RESOURCE_EXHAUSTED: Failed to allocate request for 2GiB",
        "ValueError: No available memory for the cache blocks. Try increasing it.",
        "RuntimeError: CUDA out of\nmemory. Tried to allocate 2.00 GiB",
        "  what():  std::bad_alloc: out_of_memory: CUDA error at: pool.hpp:70",
        "ResourceExhaustedError: Graph execution error:\n\nDetected at node 'a'",
        "RuntimeError: NCCL error in: a.cpp:1, unhandled cuda error\nLast error:\n"
        "Cuda failure 2 'out of memory'",
    ],
    "host_oom": [
        "[2026-01-02T03:04:05.006] error: Detected 1 oom_kill event in StepId=7.batch.",
        "srun: error: gpu1: task 3: Out Of Memory",
        "MemoryError",
        "OSError: [Errno 12] Cannot allocate memory",
        "RuntimeError: [enforce fail] DefaultCPUAllocator: can't allocate memory: 9 bytes",
        "ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.",
        "forrtl: severe (41): insufficient virtual memory",
        "ERROR: LoadError: OutOfMemoryError()",
        "Error: cannot allocate vector of size 3.1 Gb",
        "job.sh: line 9:  4242 Killed                  python a.py",
        "RuntimeError: DataLoader worker (pid 9) is killed by signal: Killed.",
        "ERROR on proc 3: Failed to allocate 800000 bytes for array x (src/memory.cpp:66)",
    ],
    "disk_full": [
        "Writing failed because there is no space left on the disk",
        "OSError: [Errno 28] No space left on device",
        "cp: error writing 'a': Disk quota exceeded",
        "forrtl: No space left on device\nforrtl: severe (38): error during write, unit 9",
        "RuntimeError: PytorchStreamWriter failed writing file data/2: file write failed",
    ],
    "missing_file": [
        "OSError: Unable to open file (errno = 2, error message = 'No such file or directory')",
        'Error in gzfile(file, "rb") : cannot open the connection',
        "python: can't open file '/a/b.py': [Errno 2] No such file or directory",
        "job.sh: line 3: cd: /a/b: No such file or directory",
        "Fortran runtime error: Cannot open file 'in.nml': No such file or directory",
        'ERROR: LoadError: SystemError: opening file "a.csv": No such file or directory',
        'Exception in thread "main" java.io.FileNotFoundException: a.bam',
        "ValueError: The directory /a/b does not exist",
        "ERROR: Cannot open input script in.melt: No such file or directory (src/a.cpp:5)",
    ],
    "missing_package": [
        "/usr/bin/python3: No module named a",
        "Error in loadNamespace(x) :\n  there is no package called ‘a’",
        "Can't locate A/B.pm in @INC (you may need to install the A::B module)",
        "ERROR: LoadError: ArgumentError: Package A not found in current path.",
        "ImportError: Using the `Trainer` requires `accelerate`: run `pip install accelerate`",
    ],
    "missing_command": [
        "job.sh: line 3: solver: command\nnot found",
        "job.sh: line 4: gmx: command not found",
        "gmx: Command not found.",
        "job.sh: 4: gmx: not found",
        "job.sh: line 4: /a/bin/gmx: No such file or directory",
        "[2026-01-02T03:04:05.006] error: execve(): gmx: No such file or directory",
        "/usr/bin/env: ‘python’: No such file or directory",
        "ERROR: Unable to locate a modulefile for 'a/1'",
        "CondaError: Run 'conda init' before 'conda activate'",
        'FATAL:   "gmx": executable file not found in $PATH',
        "    raise child_exception_type(errno_num, err_msg, err_filename)\n"
        "FileNotFoundError: [Errno 2] No such file or directory: 'ffmpeg'",
    ],
    "permission": [
        "FATAL:   singularity image is not owned by required group(s)",
        "forrtl: severe (9): permission to access file denied, unit 4, file /a",
        "Error in file(a) : cannot open the connection\ncannot open file 'a': Permission denied",
        "job.sh: line 4: ./a.out: Permission denied",
        "OSError: [Errno 30] Read-only file system: '/a'",
        "mkdir: cannot create directory ‘/a’: Permission denied",
    ],
    "missing_library": [
        "ImportError: /lib64/libm.so.6: version `GLIBC_2.34' not found",
        "a: error while loading shared libraries: libb.so.1: cannot open shared object file",
        "a: /lib64/libc.so.6: version `GLIBC_2.34' not found (required by a)",
        "ImportError: /a/b.so: undefined symbol: _ZN3c10",
        "Error in dyn.load(file) :\n  unable to load shared object '/a/b.so':",
    ],
    "gpu_unusable": [
        "RuntimeError: cudaErrorSymbolNotFound : named symbol not found",
        "RuntimeError: The requested CUDA device could not be loaded",
        "RuntimeError: No CUDA GPUs are available",
        "RuntimeError: CUDA error: invalid device ordinal",
        "CUDA error: CUDA driver version is insufficient for CUDA runtime version",
        "Failed to initialize NVML: Driver/library version mismatch",
        "lightning.fabric.utilities.exceptions.MisconfigurationException: No supported gpu backend",
        "AssertionError: no GPU is available",
        "Fatal error:\nCannot run on a GPU because no GPU is detected.",
    ],
    "nccl": [
        "[rank1]:[E102 03:04:05.6 a.cpp:6] [Rank 1] Watchdog caught collective operation timeout",
        "n1: Test NCCL failure a.cu:1 'unhandled system error (run with NCCL_DEBUG=INFO)'",
        "n1:1:2 [0] net_ib.cc:9 NCCL WARN NET/IB : Got completion from peer 1 with error 12",
    ],
    "mpi": [
        "There are not enough slots available in the system to satisfy the 8 slots",
        "Abort(1) on node 0: Fatal error in PMPI_Bcast: Message truncated, error stack:",
        "MPICH ERROR [Rank 0] [job id 7.0] - Abort(1): Fatal error in PMPI_Init: Other MPI error",
        "[n1:9] PMIX ERROR: UNREACHABLE in file a.c at line 9",
        "MPI_ABORT was invoked on rank 2 in communicator MPI_COMM_WORLD",
    ],
    "segfault": [
        "a.out:7 terminated with signal 11 at PC=3a SP=7f.  Backtrace:",
        "srun: error: n1: task 0: Exited with exit code 139",
        "Fatal Python error: Segmentation fault",
        " *** caught segfault ***",
        "mpirun noticed that process rank 1 exited on signal 11 (Segmentation fault).",
        "#  SIGSEGV (0xb) at pc=0x00007f, pid=9, tid=10",
        "ERROR:torch.distributed.elastic.multiprocessing.api:failed (exitcode: -11) local_rank: 0",
        "[0]PETSC ERROR: Caught signal number 11 SEGV: Segmentation Violation",
    ],
    "illegal_instruction": [
        "srun: error: n1: task 0: Illegal instruction (core dumped)",
        "forrtl: severe (168): Program Exception - illegal instruction",
    ],
    "licence": [
        "License checkout failed.",
        "gurobipy.GurobiError: License expired 2020-01-02",
        "ERROR: could not obtain a license: Connection refused",
    ],
    "network": [
        "FATAL:   While pulling: context deadline exceeded (Client.Timeout exceeded)",
        "curl: (6) Could not resolve host: example.org",
        "socket.gaierror: [Errno -3] Temporary failure in name resolution",
        "torch.distributed.DistStoreError: Timed out after 901 seconds waiting for clients.",
        "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.1]:9",
        "fatal: unable to access 'https://example.org/': Failed to connect to example.org port 443",
    ],
    "exception": [
        "OSError: Unable to open file (file signature not found)",
        "OSError: Unable to open file (truncated file: eof = 96, stored_eof = 2048)",
        "Fortran runtime error: Cannot open file 'a.dat': Too many open files",
        "RuntimeError: Could not open file /a/b.db: Stale file handle",
        "Inconsistency in user input:\nToo few selections",
        " * [ABORT]   CPASSERT failed *",
        "ORCA finished by error termination in SCF",
        "|     EEEEEEE  RRRRRR   RRRRRR   OOOOOOO  RRRRRR      ###     ###     ###     |",
        "FATAL CALLED FROM FILE:  <stdin>  LINE:  12",
        "amrex::Abort::3::bad grid !!!",
        "EXITING because of FATAL ERROR in reads input: short read",
        "Unrecognized function or variable 'x'.",
        "Error in `filter()`:\n! Bad column.",
        "Died at a.pl line 3.",
        'Can\'t call method "a" on an undefined value at a.pl line 3.',
        "OMP: Error #15: Initializing libiomp5.so, but found libomp.so already initialized.",
        "sbatch: error: Batch job submission failed: Invalid qos specification",
        "ERROR: the mesh has no cells",
        "[main] ERROR: the mesh has no cells",
        "== Error ==  the assembly is empty",
        "[E::sam_parse1] query name too long",
        "Error in f(x) : bad\nExecution halted\ncp: cannot stat 'a': No such file or directory",
        "AssertionError",
        "omegaconf.errors.MissingMandatoryValue: Missing mandatory value: a",
        "(Worker pid=9) ERROR 01-02 03:04:05 [core.py:9] TypeError: f() takes 1 argument",
        "KeyError: 'license'",
        "RuntimeError: CUDA error: device-side assert triggered",
        "RuntimeError: Expected all tensors to be on the same device, but found cuda:0 and cpu!",
        "AttributeError: 'NoneType' object has no attribute 'cuda'",
        "Error in f(x) : object 'y' not found\nExecution halted",
        'Exception in thread "main" java.lang.NullPointerException',
        "Fortran runtime error: End of file",
        "a.py: error: unrecognized arguments: --b",
        "ERROR: Lost atoms: original 9 current 8 (src/thermo.cpp:4)\nMPI_ABORT was invoked on",
        "subprocess.CalledProcessError: Command 'a' returned non-zero exit status 1.",
    ],
    "time_limit": ["slurmstepd: error: *** JOB 7 ON n1 CANCELLED AT 03:04 DUE TO TIME LIMIT ***"],
    "preempted": ["INFO 50%|##error: *** JOB 7 ON n1 CANCELLED AT 03:04 DUE TO JOB REQUEUE ***"],
    "node_fail": ["srun: error: Node failure on n[1-2]"],
}
HARMLESS = [
    "rm: cannot remove '/scratch/7': Permission denied",
    "ls: cannot access 'core.*': No such file or directory",
    "wandb: ERROR Failed to sample a metric",
    "ERROR: pip's dependency resolver does not currently take into account all the packages",
    "fatal: not a git repository (or any of the parent directories): .git",
    "Error: 0.25 after ten sweeps",
    "Use of uninitialized value $error in string at a.pl line 3.",
    'level=warning msg="stat /run/user/7: no such file or directory"',
    "VERY BAD NEWS! internal error in subroutine IBZKPT:",
    "W tensorflow/dso_loader.cc:64] Could not load dynamic library 'libnvinfer.so.7'; dlerror: "
    "libnvinfer.so.7: cannot open shared object file: No such file or directory",
    "E cuda_driver.cc:271] failed call to cuInit: CUDA_ERROR_NO_DEVICE: no CUDA-capable device",
    "E cuda_dnn.cc:926] Unable to register cuDNN factory: Attempting to register factory",
    "W bfc_allocator.cc:2] Allocator (GPU_0_bfc) ran out of memory trying to allocate 2GiB. "
    "The caller indicates that this is not a failure",
    "n1:1:1 [0] NCCL INFO NET/Plugin: libnccl-net.so: cannot open shared object file",
    "n1:1:1 [0] misc/ibvwrap.cc:63 NCCL WARN Failed to open libibverbs.so[.1]",
    "ERROR: ld.so: object 'a.so' from LD_PRELOAD (cannot open shared object file): ignored.",
    "a.py:9: UserWarning: Failed to load image Python extension: undefined symbol: _ZN3c10",
    "[W socket.cpp:4] [c10d] The server socket has failed to bind (98 - Address already in use).",
    "/home/a/.bashrc: line 9: module: command not found",
    "slurmstepd: error: couldn't chdir to `/a': No such file or directory: going to /tmp instead",
    "slurmstepd: error: Exceeded step memory limit at some point.",
    "slurmstepd: error: Detected 0 oom-kill event(s) in step 7.batch cgroup.",
    "Note: The following floating-point exceptions are signalling: IEEE_UNDERFLOW_FLAG",
    "Academic license - for non-commercial use only - expires 2030-01-02",
    "Picked up JAVA_TOOL_OPTIONS: -XX:+ExitOnOutOfMemoryError",
    "rm: cannot remove 'a.tmp': No such file or directory",
    "+ echo 'No space left on device'",
    "    except torch.cuda.OutOfMemoryError:",
    "GPU available: False, used: False",
    "Error: 0.0013",
    "RelativeError: 0.0013",
    "wandb: Network error (ConnectionError), entering retry loop.",
    "CUDA out of memory, retrying with a smaller batch",
    "srun: error: n1: task 0: Exited with exit code 1",
]


@pytest.mark.parametrize("prefix", ["", " 12: ", "[rank3]: ", "[1,3]<stderr>:", "\x1b[31m"])
@pytest.mark.parametrize(
    ("kind", "message"), [(kind, one) for kind, some in MESSAGES.items() for one in some]
)
def test_a_message_names_its_cause_under_any_prefix(kind, message, prefix):
    cause = find_cause(f"{prefix}{line}\n" for line in ["starting", *message.split("\n")])
    assert cause.type == kind
    assert cause.summary.endswith(".")
    assert cause.advice.endswith(".")
    assert all(line.isprintable() for line in cause.lines)
    assert message.split("\n")[cause.line_number - 1].strip() in "".join(cause.lines)


@pytest.mark.parametrize("state", ["", "FAILED"])
@pytest.mark.parametrize("line", HARMLESS)
def test_an_alarming_line_is_not_blamed(line, state):
    assert find_cause([line], state=state) is None


def test_every_cause_has_a_label_and_a_message_that_grep_finds():
    assert len(NEEDLES) <= 90
    for kind in CauseType:
        assert kind.label
        assert any(needle in message for message in MESSAGES[kind] for needle in NEEDLES)


@pytest.mark.parametrize(
    ("line", "summary"),
    [
        ("RuntimeError: CUDA out of memory. Tried 2 GiB. GPU 3 has", "GPU 3 ran out of memory."),
        ("RuntimeError: CUDA error: out of memory", "A GPU ran out of memory."),
        ("ModuleNotFoundError: No module named 'a.b'", "The Python module a.b is not installed."),
        ("KeyError: 'x'", "The program stopped with KeyError: 'x'."),
        ("OSError: No such file or directory: '/a b'", "The file or directory /a b was not found."),
        (
            'Lmod has detected the following error: The following module(s) are\nunknown: "a/1"',
            "The module a/1 could not be loaded.",
        ),
    ],
)
def test_the_summary_is_as_specific_as_the_log(line, summary):
    assert find_cause([line]).summary == summary


@pytest.mark.parametrize(
    ("line", "helps"),
    [
        ("MemoryError", True),
        ("java.lang.OutOfMemoryError: Java heap space", False),
        ("ERROR: Unexpected bus error. This might be caused by insufficient shared memory", False),
        ("RuntimeError: CUDA error: out of memory", False),
    ],
)
def test_more_memory_helps_only_when_the_jobs_own_ran_out(line, helps):
    assert find_cause([line]).more_memory_helps is helps


@pytest.mark.parametrize(
    ("line", "node"),
    [
        ("srun: error: Node failure on gpu-07", "gpu-07"),
        ("error: *** JOB 7 ON n2 CANCELLED AT 03:04 DUE TO NODE FAILURE ***", ""),
        ("n3:9:10 [2] NCCL WARN Cuda failure 'uncorrectable ECC error encountered'", "n3"),
        ("n3: Test CUDA failure a.cu:1 'uncorrectable ECC error encountered'", "n3"),
        ("RuntimeError: CUDA error: uncorrectable ECC error encountered", ""),
    ],
)
def test_only_a_faulty_node_is_named(line, node):
    assert find_cause([line]).node == node


@pytest.mark.parametrize(
    ("code", "signal", "kind"),
    [
        (0, 11, "segfault"),
        (139, None, "segfault"),
        (None, 4, "illegal_instruction"),
        (132, 0, "illegal_instruction"),
        (127, 0, "missing_command"),
        (126, 0, "permission"),
        *((code, 0, None) for code in (None, 0, 1, 4, 11, 137)),
        (0, 9, None),
    ],
)
def test_an_exit_status_proves_little(code, signal, kind):
    cause = of_exit(code, signal)
    assert (cause and cause.type) == kind


@pytest.mark.parametrize("place", ["DataLoader worker process 7", "replica 0 on device 0"])
def test_the_error_that_pytorch_passes_on_is_named(place):
    frames = 'Traceback (most recent call last):\n  File "a.py", line 1, in <module>\n    go()\n'
    log = f"{frames}ValueError: Caught ValueError in {place}.\nOriginal {frames}ValueError: odd\n"
    assert find_cause([log]).summary == "The program stopped with ValueError: odd."
