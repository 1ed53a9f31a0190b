"""This is the table of Slurm's settings, from 22.05 to 26.05, by their effect on a job's start.

In each text, a semicolon ends a list of settings, or one setting and the words that it takes.
The lists are those of slurm.conf, of partitions, and of associations and QOS, in that order.
"""

import re
from collections.abc import Iterator, Mapping
from enum import StrEnum


class Scope(StrEnum):
    """A scope says which jobs could be affected by a setting that is not modelled."""

    ALL = "every job"
    NEW = "a job that is not yet submitted"
    FIRST = "a user's first job in the partition"
    BY_ROOT = "a job of root"
    CLOSED = "a job sent to a partition that takes none"
    SHARES = "a job that asks for shards or MPS"
    SEVERAL_NODES = "a job on several nodes"
    SLEEPING_NODES = "a job whose nodes are powered down"
    WAITS = "a job that has to wait for others"
    QUEUE = "a job in a partition where others wait"
    LIMITED = "a new job with room, behind one that waits for a limit"
    LICENSES = "a new job with room, behind one that waits for its licences"


_MODELLED = """
    AccountingStorageTRES AccountingStorageType CliFilterPlugins DefMemPerCPU DefMemPerNode
    EnforcePartLimits GresTypes JobDefaults JobSubmitPlugins Licenses MaxArraySize MaxJobCount
    MaxMemPerCPU MaxMemPerNode PreemptExemptTime PriorityDecayHalfLife PriorityFavorSmall
    PriorityMaxAge PriorityUsageResetPeriod PriorityWeightAge PriorityWeightAssoc
    PriorityWeightFairShare PriorityWeightJobSize PriorityWeightPartition PriorityWeightQOS
    NodeFeaturesPlugins PreemptParameters PriorityWeightTRES PrivateData OverTimeLimit ResvOverRun;
    AllowAccounts AllowGroups AllowQos Default DefaultTime DenyAccounts DenyQos ExclusiveTopo
    ExclusiveUser MaxCPUsPerNode MaxNodes MaxTime MinNodes Nodes PriorityJobFactor PriorityTier QoS
    MaxCPUsPerSocket ReqResv RootOnly State TRESBillingWeights GraceTime LLN Topology;
    DefQOS GrpJobs GrpSubmit GrpTRES GrpTRESMins GrpTRESRunMins GrpWall LimitFactor MaxJobs
    MaxJobsPA MaxJobsPU MaxSubmit MaxSubmitPA MaxSubmitPU MaxTRES MaxTRESMins MaxTRESPA MaxTRESPU
    MaxTRESPerNode MaxTRESRunMinsPA MaxTRESRunMinsPU MaxWall MinTRES Partition Preempt Priority QOS
    Share UsageFactor;
    AccountingStorageEnforce: associations limits qos safe;
    Exclusive: node topo user;
    Flags: DenyOnLimit NoDecay NoReserve OverPartQOS PartQOS PartitionMaxNodes PartitionMinNodes
        PartitionTimeLimit Relative RequiresReservation UsageFactorSafe;
    LicenseParameters: RemoteFuzzyMatch;
    MCSPlugin: mcs/account mcs/group mcs/label mcs/user;
    OverSubscribe: exclusive force yes;
    PreemptMode: cancel gang priority requeue suspend within;
    PreemptType: preempt/none preempt/partition_prio preempt/qos;
    PriorityFlags: max_tres max_tres_gres no_normal_all no_normal_assoc no_normal_part
        no_normal_qos no_normal_tres small_relative_to_time;
    PriorityType: priority/basic priority/multifactor;
    SchedulerParameters: allow_zero_lic bf_busy_nodes bf_interval
        bf_job_part_count_reserve bf_max_job_array_resv bf_max_job_assoc
        bf_max_job_part bf_max_job_test bf_max_job_user bf_max_job_user_part bf_min_age_reserve
        bf_min_prio_reserve bf_one_resv_per_job bf_resolution bf_window bf_window_linear
        ignore_constraint_validation ignore_prefer_validation max_array_tasks max_switch_wait
        preempt_youngest_first;
    SchedulerType: sched/backfill sched/builtin;
    SelectType: select/cons_res select/cons_tres select/linear;
    SelectTypeParameters: cr_core cr_core_memory cr_cpu cr_cpu_memory cr_memory
        cr_one_task_per_core cr_socket cr_socket_memory enforce_binding_gres
        multiple_sharing_gres_pj;
    TopologyParam: TopoOptional;
    TopologyPlugin: topology/block topology/default topology/flat topology/none topology/tree;
"""
_NOT_MODELLED = {
    Scope.ALL: "Flags: EnforceUsageThreshold",
    Scope.NEW: "AccountingStorageEnforce: wckeys; SchedulerParameters: jobs_per_user_per_hour",
    Scope.FIRST: "AllocNodes",
    Scope.BY_ROOT: "DisableRootJobs",
    Scope.CLOSED: "Alternate",
    Scope.SHARES: "SelectTypeParameters: one_task_per_sharing_gres",
    Scope.SEVERAL_NODES: "TopologyPlugin: topology/ring topology/torus3d",
    Scope.SLEEPING_NODES: "SlurmctldParameters: max_powered_nodes",
    Scope.WAITS: "SchedulerParameters: time_min_as_soft_limit",
    Scope.QUEUE: "PrioritySiteFactorPlugin",
    Scope.LIMITED: "SchedulerParameters: assoc_limit_stop",
    Scope.LICENSES: "SchedulerParameters: bf_licenses",
}
_HARMLESS = """
    AccountingStorageBackupHost AccountingStorageExternalHost AccountingStorageHost
    AccountingStorageParameters AccountingStoragePort AccountingStorageUser AccountingStoreFlags
    AcctGatherEnergyType AcctGatherFilesystemType AcctGatherInterconnectType AcctGatherNodeFreq
    AcctGatherProfileType AllowSpecResourcesUsage AuthAltParameters AuthAltTypes AuthInfo AuthType
    BOOT_TIME BatchStartTimeout BcastExclude BcastParameters BurstBufferType CertgenParameters
    CertgenType CertmgrParameters CertmgrType CliFilterParameters ClusterName
    CommunicationParameters CompleteWait CoreSpecPlugin CpuFreqDef CpuFreqGovernors CredType
    DataParserParameters DebugFlags DependencyParameters EioTimeout Epilog EpilogMsgTime
    EpilogSlurmctld EpilogTimeout ExtSensorsFreq ExtSensorsType FairShareDampeningFactor
    FederationParameters FirstJobId GetEnvTimeout GpuFreqDef GroupUpdateForce GroupUpdateTime
    HASH_VAL HashPlugin HealthCheckInterval HealthCheckNodeState HealthCheckProgram
    HealthCheckTimeout HttpParserType InactiveLimit InteractiveStepOptions JobAcctGatherFrequency
    JobAcctGatherParams JobAcctGatherType JobCompHost JobCompLoc JobCompParams JobCompPass
    JobCompPort JobCompType JobCompUser JobContainerType JobCredentialPrivateKey
    JobCredentialPublicCertificate JobFileAppend JobRequeue KillOnBadExit KillWait LaunchParameters
    LaunchType LogTimeFormat MCSParameters MULTIPLE_SLURMD MailDomain MailProg MaxBatchRequeue
    MaxDBDMsgs MaxJobId MaxNodeCount MaxStepCount MaxTasksPerNode MessageTimeout MetricsAuthUsers
    MetricsParameters MetricsType MinJobAge MpiDefault MpiParams NEXT_JOB_ID NamespaceType
    PlugStackConfig PluginDir PowerParameters PowerPlugin PrEpParameters PrEpPlugins
    PriorityCalcPeriod PriorityParameters PrioritySiteFactorParameters ProctrackType Prolog
    PrologEpilogTimeout PrologFlags PrologSlurmctld PrologTimeout PropagatePrioProcess
    PropagateResourceLimits PropagateResourceLimitsExcept RebootProgram ReconfigFlags RequeueExit
    RequeueExitHold ResumeFailProgram ResumeProgram ResumeRate ResumeTimeout ResvEpilog ResvProlog
    ReturnToService RoutePlugin SLURM_CONF SLURM_VERSION SchedulerTimeSlice ScronParameters
    SlurmSchedLogFile SlurmSchedLogLevel SlurmUser SlurmctldAddr SlurmctldDebug
    SlurmctldHttpAuthParameters SlurmctldLogFile SlurmctldParameters SlurmctldPidFile
    SlurmctldPlugstack SlurmctldPort SlurmctldPrimaryOffProg SlurmctldPrimaryOnProg
    SlurmctldSyslogDebug SlurmctldTimeout SlurmdDebug SlurmdHttpAuthParameters SlurmdLogFile
    SlurmdParameters SlurmdPidFile SlurmdPort SlurmdSpoolDir SlurmdSyslogDebug SlurmdTimeout
    SlurmdUser SrunEpilog SrunPortRange SrunProlog StateSaveLocation SuspendExcNodes
    SuspendExcParts SuspendExcStates SuspendProgram SuspendRate SuspendTime SuspendTimeout
    SwitchParameters SwitchType TCPTimeout TLSParameters TLSType TaskEpilog TaskPlugin
    TaskPluginParam TaskProlog TmpFS TrackWCKey TreeWidth UnkillableStepProgram
    UnkillableStepTimeout UrlParserType UsePam VSizeFactor WaitTime X11Parameters;
    CpuBind Hidden NodeSets PartitionName PowerDownOnIdle TRES TotalCPUs TotalNodes;
    Account Cluster GrpJobsAccrue MaxJobsAccrue MaxJobsAccruePA MaxJobsAccruePU MinPrioThreshold
    Name UsageThres User;
    AccountingStorageEnforce: nojobs nosteps;
    Flags: Deleted NotSet;
    MCSPlugin: mcs/none;
    PriorityFlags: accrue_always calculate_running depth_oblivious incr_only no_fair_tree;
    SchedulerParameters: batch_sched_delay bb_array_stage_cnt bf_allow_magnetic_slot bf_continue
        bf_hetjob_immediate bf_hetjob_prio bf_ignore_newly_avail_nodes bf_max_job_start bf_max_time
        bf_node_space_size bf_running_job_reserve bf_topopt_enable bf_topopt_iterations
        bf_yield_interval bf_yield_rpc_cnt bf_yield_rpc_count bf_yield_sleep build_queue_timeout
        correspond_after_task_cnt default_queue_depth defer defer_batch delay_boot
        disable_hetero_steps disable_hetjob_steps disable_job_shrink enable_hetjob_steps
        enable_job_state_cache enable_user_top extra_constraints ignore_numa kill_invalid_depend
        max_depend_depth max_job_bf max_rpc_cnt max_rpc_count max_sched_time max_script_size
        max_submit_line_size no_backup_scheduling no_env_cache nohold_on_prolog_fail
        pack_serial_at_end partition_job_depth permit_job_expansion preempt_reorder_count
        preempt_strict_order reduce_completing_frag requeue_delay requeue_on_resume_failure
        requeue_setup_env_fail salloc_wait_nodes sbatch_wait_nodes sched_interval
        sched_max_job_start sched_min_interval spec_cores_first step_retry_count step_retry_time
        whole_hetjob whole_pack;
    SelectTypeParameters: cr_core_default_dist_block cr_lln cr_no_dist_topo_block cr_pack_nodes
        ll_shared_gres;
    TopologyParam: BlockAsNodeRank Dragonfly RoutePart RouteTree SwitchAsNodeRank TopoMaxSizeUnroll;
    TopologyPlugin: topology/3d_torus topology/hypercube;
"""
_OFF = {"", "(null)", "0", "all", "disabled", "n/a", "no", "none", "off", "unlimited"}


def _entries(text: str) -> Iterator[str]:
    """Yields names, and words in the form `Name=word`."""
    for part in text.split(";"):
        name, _, words = part.strip().rpartition(":")
        yield from (f"{name}={word}" if name else word for word in words.split())


NOT_MODELLED = {entry: scope for scope, text in _NOT_MODELLED.items() for entry in _entries(text)}
_SCOPES = {
    **dict.fromkeys(map(str.lower, _entries(_MODELLED + _HARMLESS))),
    **{entry.lower(): scope for entry, scope in NOT_MODELLED.items()},
}
_TAKE_WORDS = {entry.partition("=")[0] for entry in _SCOPES if "=" in entry}


def scope_of(entry: str) -> Scope | None:
    """Returns None for what is modelled or harmless. An unknown word could matter to any job."""
    name = entry.lower().partition("=")[0]
    usual = _SCOPES.get(name, Scope.ALL if name in _TAKE_WORDS else None)
    return _SCOPES.get(entry.lower(), usual)


def not_modelled(settings: Mapping[str, str]) -> tuple[str, ...]:
    """Returns the settings and words among these that are switched on and are not modelled."""
    found = []
    for name, value in settings.items():
        # A word may have a value, as in FORCE:4, and a number may have a unit.
        words = (re.split(r"[=: ]", word.strip())[0] for word in value.split(","))
        for word in (word for word in words if word.lower() not in _OFF):
            found.append(f"{name}={word[:80]}" if name.lower() in _TAKE_WORDS else name)
    return tuple(filter(scope_of, dict.fromkeys(found)))
