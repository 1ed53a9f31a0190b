#!/bin/bash
# A version that has the option -T may sum bytes by default. Those overflow, and Open MPI's vector
# code then saturates where OSU expects a wrap, so that the check fails on sound hardware.
if grep -qa mpi_int "$(command -v "$1")" 2> /dev/null; then
    exec "$@" -T mpi_int
fi
exec "$@"
