"""These rules know the messages of NCCL, MPI and the network."""

from functools import partial

from queues.failures.causes import CauseType
from queues.failures.rule import Priority, Rule

_nccl = partial(Rule, CauseType.NCCL)
_mpi = partial(Rule, CauseType.MPI)
_network = partial(Rule, CauseType.NETWORK, survivable=True)

COLLECTIVE_TIMEOUT = _nccl(
    "Watchdog caught collective operation timeout | : Test timeout ( | NCCL watchdog got stuck"
    " | ProcessGroupNCCL's watchdog got stuck",
    "A collective operation timed out, waiting for a rank that never joined it.",
    advice="Look for a rank that was slow or took another path; NCCL_DEBUG=INFO says more.",
    priority=Priority.PEER_LOST,
)
NO_RENDEZVOUS = _network(
    "RendezvousConnectionError | RendezvousTimeoutError | client socket has timed out"
    " | DistStoreError | client socket has failed to connect to any | connectFullMesh failed"
    " | Timed out initializing process group | DistNetworkError"
    " | RendezvousError",
    "The ranks could not reach each other at the head node's address.",
    advice="Check MASTER_ADDR and MASTER_PORT, and that every rank starts.",
    unless="(?i)already in use|EADDRINUSE",
    priority=Priority.PEER_LOST,
)
PORT_IN_USE = _network(
    "Address already in use | EADDRINUSE | server socket has failed to listen",
    "The port on which the ranks meet is already in use.",
    advice="Choose a port for each job, for example from its id.",
    priority=Priority.PEER_LOST,
)
NO_MPI_PLUGIN = _mpi(
    "plugin name for mpi/ | cannot find mpi plugin | Invalid MPI type"
    " | Cannot create context for mpi/",
    "Slurm does not have the MPI plugin that was asked for.",
    advice="Choose one from `srun --mpi=list`.",
    survivable=True,
)

_NCCL = (
    COLLECTIVE_TIMEOUT,
    _nccl(
        "remote process exited | ncclRemoteError | NCCL communicator was aborted"
        " | retrieving ncclUniqueId",
        "NCCL lost a rank: its process ended, or the network failed.",
        priority=Priority.PEER_LOST,
    ),
    _nccl(
        "Duplicate GPU detected",
        "Two ranks used the same GPU, which NCCL does not allow.",
        advice="Start one rank for each GPU, and select the GPU by the local rank.",
        in_warnings=True,
    ),
    _nccl(
        "Test NCCL failure | unhandled system error | unhandled cuda error | NCCL error"
        " | ncclSystemError | ncclInternalError | ncclUnhandledCudaError | ncclInvalidUsage"
        " | ncclInvalidArgument | NCCL operation | NCCL failure | RCCL error | NcclError",
        unless="NCCL operations|NCCL ERROR HANDLING",
    ),
    _nccl("Some NCCL operations have failed", priority=Priority.PEER_LOST),
    # Most of NCCL's warnings are harmless, but a communicator does not outlast these.
    _nccl(
        "NCCL WARN",
        when="Got completion|no socket interface|No interface found|[Cc]onnect to .* failed"
        "|Connection closed by remote|Call to ibv_(?:reg_mr|create|modify)|shared memory segment"
        "|Cuda failure|Message truncated",
        priority=Priority.HINT,
        in_warnings=True,
    ),
)

_MPI = (
    NO_MPI_PLUGIN,
    _mpi(
        "not enough slots available | All nodes which are allocated for this job are already"
        " | more processes than cpus on a resource | more processes than the ppr",
        "mpirun was asked for more ranks than the job has tasks.",
        advice="Make --ntasks match mpirun's -n, or leave -n out.",
    ),
    _mpi(
        "appears to have been direct launched | OMPI was not built with SLURM"
        " | An error occurred in MPI_Init | Fatal error in PMPI_Init | Fatal error in MPI_Init"
        " | Fatal error in internal_Init | MPI_INIT failed | MPI_INIT has failed | orte_init failed"
        " | PMI2_Init failed | PMI_Init failed | PMI_Init returned | PMIx_Init failed"
        " | opal_init failed | MPIR_Init_thread( | Unable to run bstrap_proxy"
        " | unable to reliably start one or more daemons | A call to mkdir was unable"
        " | No components were able to be opened in the | PSM2 was unable to open an endpoint"
        " | cannot be selected | PRTE has lost | fallback fabric is not enabled",
        "MPI could not start.",
        unless="(?<!PML ucx) cannot be selected",
    ),
    _mpi(
        "An error occurred in MPI_ | Fatal error in PMPI_ | Fatal error in MPI_ | MPI_ERR_"
        " | Fatal error in internal_ | MPICH ERROR | unable to reach each other for MPI"
        " | daemon has unexpectedly failed | has lost communication with a remote daemon"
        " | Transport retry count exceeded | RETRY EXCEEDED ERROR | mpi4py.MPI.Exception"
        " | disallowed by the MPI standard | Attempting to use an MPI routine"
        " | exiting improperly | ORTE does not know how to route"
        " | mpi_errno == MPI_SUCCESS | Assertion failed in file src/mpi"
        " | Assertion failed in file ../../src/mpi",
        "The MPI call {} failed.",
        r"(?:occurred|error) in P?(MPI_\w{1,40})",
        "Check the call's arguments, and whether another rank or the network failed first.",
        unless="MPI_Abort",
        priority=Priority.PEER_LOST,
    ),
    _mpi(
        "PMIX ERROR | UCX  ERROR | UCX ERROR | ORTE_ERROR_LOG | OPAL ERROR | mpi/pmix | mpi/pmi2"
        " | HYD_ | HYDU_ | PRTE ERROR | _pmi_ | Open MPI failed to TCP connect"
        " | pml_ucx.c:",
        when="(?i)error|fail|unable",
        priority=Priority.HINT,
        survivable=True,
    ),
    _mpi(
        "MPI_ABORT was invoked | called MPI_Abort",
        "Rank {} aborted the MPI job.",
        "(?:on rank|- process) ([0-9]{1,7})",
        "Look for the program's own reason just before these lines, or in its output files.",
        priority=Priority.SYMPTOM,
    ),
)

_NETWORK = (
    PORT_IN_USE,
    NO_RENDEZVOUS,
    _network(
        "Temporary failure in name resolution | Name or service not known | Could not resolve"
        " | Network is unreachable | No route to host | UnknownHostException | no such host"
        " | Max retries exceeded with url | couldn't connect to | Couldn't reach | CondaHTTPError"
        " | urlopen error | ConnectTimeout | ReadTimeout | ProxyError | unable to resolve host"
        " | CERTIFICATE_VERIFY_FAILED | SSLError | dial tcp | TLS handshake timeout"
        " | Failed to connect to | Couldn't resolve host | exceptions.ConnectionError"
        " | httpx.ConnectError | errors.CommError | ConnectException | gaierror"
        " | Failed to establish a new connection | LocalEntryNotFoundError | Connection error"
        " | cannot open URL | Cannot connect to host | Failed to resolve ' | i/o timeout"
        " | Could not connect to | EndpointConnectionError | SocketTimeoutException"
        " | Server Error: Service Unavailable | Server Error: Bad Gateway | Gateway Time-out"
        " | Connection broken: | RemoteDisconnected | ContentTooShortError"
        " | Client.Timeout",
        "The job could not connect to {}.",
        r"(?:host='|https?://|resolve host:? )([\w.-]{1,100})",
        unless="(?i)could not resolve (?!host|proxy)|X server|display|the bus|Timeout ?[=:] ?[0-9]",
    ),
    _network(
        "Connection refused | Connection timed out | Connection reset | Connection closed by"
        " | ConnectionError | Socket Timeout | Timed out waiting | connect() timed out",
        unless="(?i)timed out waiting (?![0-9]+ms|for (?:clients|key))|srun: |slurmstepd",
        priority=Priority.PEER_LOST,
    ),
)

RULES = (*_NCCL, *_MPI, *_NETWORK)
