"""These records hold the settings in slurm.conf that decide how jobs are scheduled."""

from dataclasses import dataclass

Weights = tuple[tuple[str, float], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class PreemptionRecord:
    """A cluster, a partition and a QOS each have these settings of preemption."""

    modes: tuple[str, ...] = ()  # PreemptMode, in lower case; none leaves it to the cluster
    grace_s: int = 0
    exempt_s: int | None = None  # for how long after its start a job cannot be preempted
    qos: tuple[str, ...] = ()  # of a QOS: those whose jobs it may preempt


@dataclass(frozen=True, slots=True, kw_only=True)
class PolicyRecord:
    """A policy says what a job gets beyond its request. A partition's overrides its cluster's."""

    memory_per_cpu_mib: int | None = None  # the defaults
    memory_per_node_mib: int | None = None
    memory_per_gpu_mib: int | None = None
    cpus_per_gpu: int | None = None
    most_memory_per_cpu_mib: int | None = None  # only a cluster's; a partition has its own fields
    most_memory_per_node_mib: int | None = None
    whole_nodes: bool = False
    over_time_s: int | None = None  # OverTimeLimit, where it is set; a year if it is unlimited
    preemption: PreemptionRecord = PreemptionRecord()
    topology: str = ""  # a cluster's plugin, such as tree, or the name of a partition's own
    exclusive_topo: bool = False
    least_loaded: bool = False  # LLN
    exclusive_user: bool = False
    jobs_per_core: int = 1  # the count of OverSubscribe
    forces_oversubscribe: bool = False
    max_cpus_per_socket: int | None = None
    select_options: tuple[str, ...] = ()  # SelectTypeParameters: cr_core_memory, cr_lln, ...
    billing: Weights = ()  # by resource, with memory per MiB
    not_modelled: tuple[str, ...] = ()  # what is switched on, as named in `settings_table`


@dataclass(frozen=True, slots=True, kw_only=True)
class AdmissionRecord:
    """The controller checks a job against these settings when it is submitted."""

    partition_limits: str | None = None  # EnforcePartLimits: NO, ANY or ALL
    max_array_size: int | None = None
    max_array_tasks: int | None = None
    max_jobs: int | None = None
    gres_types: tuple[str, ...] | None = None
    checks_features: bool = True
    checks_preferred: bool = True
    checks_license_counts: bool = True
    finds_remote_licenses: bool = False  # by their names without the server's

    @property
    def enforces_partition_limits(self) -> bool:
        return self.partition_limits in ("ANY", "ALL")


@dataclass(frozen=True, slots=True, kw_only=True)
class BackfillRecord:
    """This record holds the bf_* SchedulerParameters, with Slurm's defaults. 0 means not set."""

    interval_s: int = 30
    window_s: int = 86_400
    resolution_s: int = 60
    window_linear_s: int = 0
    max_job_test: int = 500
    max_job_user: int = 0
    max_job_user_part: int = 0
    max_job_part: int = 0
    max_job_assoc: int = 0
    max_job_array_resv: int = 20
    job_part_count_reserve: int = 0
    min_age_reserve_s: int = 0
    min_prio_reserve: int = 0
    one_resv_per_job: bool = False
    busy_nodes: bool = False
    searches_from_start: bool = True  # before 24.11, each search for nodes begins at the present


@dataclass(frozen=True, slots=True, kw_only=True)
class SchedulingRecord:
    policy: PolicyRecord = PolicyRecord()
    admission: AdmissionRecord = AdmissionRecord()
    whole_cores: bool = True
    counts_memory: bool = True
    selects_by_gpu: bool = True  # only select/cons_tres takes --gpus, --cpus-per-gpu and the like
    gangs: bool = False  # PreemptMode=GANG: jobs that share cores take turns
    mcs_plugin: str = ""  # what labels a job: user, account, group or label
    mcs_parameters: str = ""
    backfills: bool = True
    backfill: BackfillRecord = BackfillRecord()
    reservation_overrun_s: float | None = 0  # ResvOverRun; None is unlimited
    preempts: bool = False
    preempt_type: str = ""  # qos or partition_prio
    preempt_options: tuple[str, ...] = ()  # PreemptParameters
    topology_options: tuple[str, ...] = ()  # TopologyParam
    max_switch_wait_s: int = 300
    changes_features: bool = False  # whether a plugin reboots nodes to give them other features
    picks_among_named: bool = True  # whether a job may name more nodes than it asks for
    priority_weights: Weights = ()  # by the names of PRIORITY_FACTORS, and by resource
    priority_flags: tuple[str, ...] = ()
    submit_plugins: tuple[str, ...] = ()  # those that may refuse or change a job: job_submit/lua
