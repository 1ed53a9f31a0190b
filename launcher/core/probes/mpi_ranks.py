"""A check starts this on two ranks, to see whether they join. It needs no compiler.

It runs on the cluster, whose Python may be as old as 3.6.
"""

import ctypes
import signal
import sys

GIVE_UP_AFTER_S = 45
USUAL_NAMES = ("libmpi.so", "libmpi.so.40", "libmpi.so.12", "libmpich.so.12")


def say(word: str) -> None:
    sys.stdout.write(f"nodeglass-rank: {word}\n")
    sys.stdout.flush()


def load(wanted: str) -> ctypes.CDLL:
    """Loads the library at this path, or for `libmpi` whichever the loader finds."""
    for name in USUAL_NAMES if wanted == "libmpi" else (wanted,):
        try:
            return ctypes.CDLL(name, ctypes.RTLD_GLOBAL)
        except OSError as error:
            print(error)
    raise OSError("No MPI library could be loaded.")


def world_of(mpi: ctypes.CDLL, path: str) -> object:
    """Returns MPI_COMM_WORLD, which each family of libraries defines in its own way."""
    if "mpi_abi" in path:
        return ctypes.c_void_p(0x101)
    if hasattr(mpi, "ompi_mpi_comm_world"):
        return ctypes.byref(ctypes.c_char.in_dll(mpi, "ompi_mpi_comm_world"))
    version = ctypes.create_string_buffer(1 << 16)
    mpi.MPI_Get_library_version(version, ctypes.byref(ctypes.c_int()))
    if any(name in version.value for name in (b"MPICH", b"MVAPICH", b"Intel")):
        return ctypes.c_int(0x44000000)
    raise OSError("It is neither Open MPI nor a relative of MPICH.")


def main(path: str) -> None:
    signal.alarm(GIVE_UP_AFTER_S)
    try:
        mpi = load(path)
        world = world_of(mpi, path)
    except (OSError, AttributeError) as error:
        print(error)
        say("unloaded")
        return
    size = ctypes.c_int()
    mpi.MPI_Init(None, None)
    mpi.MPI_Comm_size(world, ctypes.byref(size))
    say("joined" if size.value == 2 else "alone")
    if size.value == 2 and mpi.MPI_Barrier(world) == 0:
        say("exchanged")
    mpi.MPI_Finalize()


if __name__ == "__main__":
    main(sys.argv[1])
