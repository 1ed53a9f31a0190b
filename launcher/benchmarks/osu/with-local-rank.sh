#!/bin/bash
# An OSU benchmark chooses its GPU before MPI starts, from variables that srun does not set.
# Version 7.4 looks at the second of these first, and at LOCAL_RANK only after the global rank.
export LOCAL_RANK=$SLURM_LOCALID MV2_COMM_WORLD_LOCAL_RANK=$SLURM_LOCALID
exec "$@"
