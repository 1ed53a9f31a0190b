"""These rules know the messages about running out of memory, disk space or licences."""

from functools import partial

from queues.failures.causes import CauseType
from queues.failures.rule import Rule

_gpu = partial(
    Rule,
    CauseType.GPU_OOM,
    summary="GPU {} ran out of memory.",
    detail=r"(?:\(|\. |on )GPU ([0-9]{1,2})\b",
)
_host = partial(Rule, CauseType.HOST_OOM)
_ON_GPU = (
    r"(?i)(?<![/-])(?:cuda|gpu(?!-?[0-9]{2}))|\bhip|vram|cupy|rmm|cublas|cudnn|cumem|\.cuh?\b|\bxpu|\bhsa"
    r"|device memory|on (?:the )?device"
)

# Nothing but the kernel's OOM killer usually sends SIGKILL to one process of a job.
KILLED = _host(
    "Killed | SIGKILL | exitcode: -9 | return code = -9 | exit status (137)"
    " | err code: -9 | OS return value: -9",
    "A process was killed by SIGKILL, which usually means that memory ran out.",
    when=r"line [0-9]+: +[0-9]+ Killed|^Killed$|by signal: Killed|signal 9 \(Killed\)|= -9$"
    r"|Signals.SIGKILL|with signal SIGKILL|exitcode: -9|Signal 9 \(SIGKILL|SIGKILL\(-9\)"
    r"|Killed signal terminated program|status \(137\)|(?:err code|OS return value): -9\b",
    unless=r"Killed +(?:\S*/)?timeout ",
)

_MEMORY = (
    _host(
        "java.lang.OutOfMemoryError | Could not reserve enough space for",
        "Java ran out of the memory that its own options allow.",
        advice="Raise Java's -Xmx, and keep it below the job's --mem.",
        unless="native thread",
        more_memory_helps=False,
    ),
    _host(
        "JavaScript heap out of memory",
        "Node.js ran out of the memory that its own options allow.",
        advice="Raise --max-old-space-size, and keep it below the job's --mem.",
        more_memory_helps=False,
    ),
    _host(
        "insufficient shared memory | out of shared memory | unable to write to file </torch_"
        " | unable to allocate shared memory",
        "The program ran out of shared memory.",
        advice="Use fewer data loader workers, or give the container a larger /dev/shm.",
        more_memory_helps=False,
    ),
    _host("DefaultCPUAllocator: | Unable to allocate pinned", when="(?i)allocate|not enough"),
    _host("bytes on host: CUDA_ERROR_OUT_OF_MEMORY", survivable=True),
    _gpu(
        "OOM when allocating tensor | ran out of memory trying to allocate | Cuda failure"
        " | HIP failure | Failed to CUDA calloc",
        when="OOM when|out of memory|calloc",
        unless="(?i)not a failure|allocator \\(?(?:mkl)?cpu|host_bfc",
        in_warnings=True,
    ),
    _gpu(
        "CUDA out of memory | HIP out of memory | CUDA error: out of memory | cuda.OutOfMemoryError"
        " | HIP error: out of memory | torch.OutOfMemoryError | cudaErrorMemoryAllocation"
        " | CUBLAS_STATUS_ALLOC_FAILED | CUDNN_STATUS_ALLOC_FAILED | CUFFT_ALLOC_FAILED"
        " | hipErrorOutOfMemory | Out of memory allocating"
        " | Out of GPU memory | No available memory for the cache blocks | CUDA_OUT_OF_MEMORY"
        " | that can be stored in KV cache | larger than the available KV cache memory"
        " | is less than desired GPU memory utilization | Dst tensor is not initialized"
        " | Out of memory while trying to allocate | Accelerator Fatal Error: call to cuMemAlloc",
    ),
    # TensorFlow and XLA ask again for less.
    _gpu("CUDA_ERROR_OUT_OF_MEMORY", survivable=True),
    _gpu(
        "RESOURCE_EXHAUSTED | ResourceExhaustedError",
        when="(?i)memory|OOM|allocat|Graph execution",
        unless="(?i)allocator (?:mkl)?cpu",
    ),
    _gpu(
        "out of memory | out_of_memory | OutOfMemory | failed to allocate | not enough memory"
        " | insufficient memory | bad_alloc | unable to allocate | cudaMalloc failed"
        " | could not allocate | cannot allocate | not enough GPU memory | insufficient GPU memory"
        " | memory allocation fail | HSA_STATUS_ERROR_OUT_OF_RESOURCES",
        when=_ON_GPU,
        unless="(?i)cudaHostAlloc|cudaMallocHost|pinned|host memory",
        survivable=True,
    ),
    _host(
        "MemoryError | std::bad_alloc | cannot allocate vector of size | vector memory exhausted"
        " | vector memory limit of | insufficient virtual memory | Allocation would exceed memory"
        " | Out of memory! | insufficient memory for the Java Runtime | OOM when allocating"
        " | due to the node running low on memory | galloc:  could not allocate memory"
        " | cannot allocate memory block | Out of memory: Kill | : out of memory"
        " | Out of memory. Type | exceeds maximum array size preference | OUT_OF_MEMORY"
        " | runtime: out of memory | Out of Memory Error: | memory exhausted",
        unless=r"\bexcept\b|MemoryError[,)]|OnOutOfMemory|in static TLS",
    ),
    _host("exceeded its memory | exceeded the memory | memory limit exceeded", survivable=True),
    _host("memory allocation of ", when="[0-9] bytes failed"),
    _host(
        "Cannot allocate memory | Failed to allocate | Unable to allocate | Not enough memory"
        " | Could not allocate | out of memory | insufficient memory | Memory allocation failed"
        " | Failed to reallocate | malloc failed | couldn't allocate | can't allocate memory"
        " | not enough RAM | Error allocating | Cannot allocate",
        when=r"(?i)memory|bytes|[0-9] ?[KMGT]i?B|malloc|\bRAM",
        unless="(?i)static TLS|ibv_|locked|regist|nccl|ucx|queue pair|resources"
        r"|possibly|might|OnOut|\bif\b|^KeyError",
        survivable=True,
    ),
    KILLED,
)

_DISK = (
    Rule(
        CauseType.DISK_FULL,
        "Disk quota exceeded | Disc quota exceeded | [Errno 122] | EDQUOT",
        "The job went over a disk quota.",
        advice="Delete or move files, or write to scratch; the number of files has a quota too.",
        survivable=True,
    ),
    Rule(
        CauseType.DISK_FULL,
        "No space left on | Not enough disk space | Not enough free disk space"
        " | database or disk is full | Insufficient disk space | out of disk space"
        " | ENOSPC | disk is full | disk full | not enough space on | Not enough free space",
        unless=r"(?i)inotify|semget|shmget|\bif\b|whether|\?",
        survivable=True,
    ),
    Rule(
        CauseType.DISK_FULL,
        "PytorchStreamWriter failed writing | Erroneous write. Write | . unexpected pos ",
        "A file could not be written, which usually means that the disk or the quota is full.",
    ),
)

_LICENCES = (
    Rule(
        CauseType.LICENCE,
        "License checkout failed | License Manager Error | Licensing error | FLEXlm error"
        " | Licensed number of users already reached | Cannot connect to license server"
        " | License server machine is down | No such feature exists | Feature has expired"
        " | No Gurobi license | Model too large for size-limited license | HostID mismatch"
        " | MSK_RES_ERR_LICENSE | MSK_RES_ERR_MISSING_LICENSE | rescode.err_license"
        " | ERROR 10009 | Failed to connect to token server | cannot find a valid password"
        " | GurobiError: Too many sessions | not in authorized user list"
        " | CPLEX Error  1016 | Problem size limits exceeded",
    ),
    Rule(
        CauseType.LICENCE,
        "licens | licenc",
        when=r"(?i)\b(?:fail\w*|unable|cannot|can't|could ?n[o']t|error|no valid"
        r"|invalid|insufficient"
        r"|not enough|expired|missing|no)\b.{0,60}\blicen[sc]"
        r"|\blicen[sc]\w*\b.{0,60}\b(?:error|fail|expired|not (?:found|available|valid)|unavailable"
        r"|invalid|denied|exceeded|required)|problem with .{0,30}licen[sc]e",
        unless="(?i)will expire|warranty|under the|license(?:\\.md|\\.py)|agree|accept",
        survivable=True,
    ),
)

RULES = (*_MEMORY, *_DISK, *_LICENCES)
