"""These rules know the messages about a GPU that is faulty, absent or wrong for the program."""

from functools import partial

from queues.failures.causes import CauseType
from queues.failures.rule import Rule

_unusable = partial(Rule, CauseType.GPU_UNUSABLE)

RULES = (
    _unusable(
        "uncorrectable ECC error | ECC_UNCORRECTABLE | uncorrectable NVLink error | GPU is lost"
        " | has fallen off the bus | NVLINK_UNCORRECTABLE | Unable to determine the device handle"
        " | GPU requires reset | HW Exception by GPU | cudaErrorECCUncorrectable"
        " | Invalid access of peer GPU memory over nvlink",
        "A GPU has a hardware fault.",
        advice="Submit the job again without this node (--exclude), and tell the admins.",
        # NCCL and nccl-tests start a line with the host.
        node=r"(?:^| )([A-Za-z][\w.-]{0,60})(?::[0-9]+:[0-9]+ \[|: Test )",
        in_warnings=True,
    ),
    _unusable(
        "driver version is insufficient | NVIDIA driver on your system is too old"
        " | CUDA_ERROR_INSUFFICIENT_DRIVER | cudaErrorInsufficientDriver"
        " | Driver/library version mismatch | unsupported display driver / cuda driver"
        " | forward compatibility was attempted | PTX was compiled with an unsupported toolchain"
        " | CUDA_ERROR_UNSUPPORTED_PTX_VERSION | CUDA_ERROR_SYSTEM_DRIVER_MISMATCH"
        " | unsatisfied condition: cuda",
        "The node's GPU driver does not match the program's version of CUDA.",
        advice="Use a build for a version of CUDA that `nvidia-smi` on the node supports.",
        survivable=True,
    ),
    _unusable(
        "no kernel image is available | CUDA_ERROR_NO_BINARY_FOR_GPU | hipErrorNoBinaryForGpu"
        " | invalid device function | is not compatible with the current PyTorch"
        " | only supports Ampere GPUs | only supported on GPUs with compute capability",
        "The program was not built for this model of GPU.",
        advice="Use a build that supports this GPU, or ask for another model.",
        survivable=True,
    ),
    _unusable(
        "invalid device ordinal | CUDA_ERROR_INVALID_DEVICE | But your machine only has",
        "The program asked for a GPU that the job does not have.",
        advice="Ask for as many GPUs on each node as the program uses, and number them from 0.",
    ),
    _unusable(
        "busy or unavailable | CUDA_ERROR_DEVICE_UNAVAILABLE | cudaErrorDevicesUnavailable",
        "A GPU was busy or unavailable.",
        advice="Start one process for each GPU; if it happens again, tell the admins.",
        when="(?i)cuda|hip|device",
    ),
    _unusable(
        "No CUDA GPUs are available | No HIP GPUs are available | no CUDA-capable device"
        " | no ROCm-capable device | Found no NVIDIA driver | CUDA_ERROR_NO_DEVICE"
        " | cudaErrorNoDevice | hipErrorNoDevice | Torch not compiled with CUDA"
        " | couldn't communicate with the NVIDIA driver | CUDA unknown error | no GPUs found"
        " | CUDA driver initialization failed | Unexpected error from cudaGetDeviceCount"
        " | system not yet initialized | CUDA_ERROR_SYSTEM_NOT_READY | No supported gpu backend"
        " | torch.cuda.is_available() is False | Unable to initialize backend 'cuda'"
        " | Failed to initialize NVML | NVMLError_DriverNotLoaded | CUDA error: initialization"
        " | No visible GPU devices | no GPU is detected | No GPUs available | No GPU found"
        " | nvidia-container-cli: initialization error | CUDA_ERROR_NOT_INITIALIZED"
        " | no platforms that are instances of gpu | No CUDA device | CUDA is not available"
        " | No compatible CUDA device | CUDA_ERROR_UNKNOWN | CUDA error: unknown error"
        " | Failed to infer device type | Cannot access accelerator device"
        " | Unable to initialize backend 'gpu' | cuda runtime error (999)"
        " | cudaMalloc failed: unknown error | cudaGetDeviceCount failed | cudaErrorUnknown"
        " | cudaErrorSymbolNotFound"
        " | CUDA device could not be",
        # TensorFlow goes on with the CPU.
        unless="(?i)failed call to cuInit|CUDA error: Failed call",
        survivable=True,
    ),
)

# This is for programs with words of their own, so it comes after the rules for setup and NCCL.
LOOSE = _unusable(
    "CUDA device | CUDA driver | CUDA is | CUDA not | CUDA unavailable | CUDA-capable | no CUDA"
    " | GPU device | GPU driver | GPU is | GPU not | GPUs are | GPUs found | GPU found | no GPU"
    " | GPU available | GPUs available | GPU detected | GPUs detected | any GPU | NVIDIA driver"
    " | initialize CUDA | initialize GPU | initializing CUDA | OpenCL device | ROCm device",
    when=r"(?i:\b(?:no|0|zero|any) (?:\w+ ){0,2}(?:CUDA|GPU|NVIDIA|ROCm|OpenCL)[ -]?(?:\w+ )?"
    r"(?:devices?|drivers?|s\b|(?:is |was )?(?:found|available|detected))"
    r"|(?:CUDA|GPUs?)(?: device| driver)?s? (?:is |are |was )?(?:not |un)"
    r"(?:available|found|detected)"
    r"|(?:failed|unable|not) (?:to )?(?:initiali[sz]e|detect|find) (?:the |a )?(?:CUDA|GPU)\b"
    r"(?! toolkit)|invalid (?:CUDA|GPU) device|initializing CUDA)",
    near=r"(?i)error|fatal|exception|abort",
    unless="(?i)cuInit|CUDA error: Failed call|(?:using|use|on) (?:the )?CPU|not be used|CUDA_HOME",
    survivable=True,
)
