"""These modules follow the steps by which sbatch turns a script and its options into a job."""
