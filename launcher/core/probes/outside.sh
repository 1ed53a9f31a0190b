# These steps of a check run in the batch script, outside any container.
# The script sets $here, which is the run's directory, before it reads this file.

source "$here/nodeglass-findings.sh"
_said=$here/nodeglass-said.txt
exec 9>&1

# Commands between `guard SENTENCE` and `unguard` run as they would in the benchmark's job. If one
# of them ends the script, the sentence becomes the last finding.
guard() {
    _guarded=$1
    trap _fail_guard EXIT
    exec > "$_said" 2>&1
    set -eo pipefail
}

unguard() {
    set +eu +o pipefail
    trap - EXIT
    exec >&9 2>&9
}

_fail_guard() {
    unguard
    # bash 5.2 adds a message of its own if a file that a function reads ends the script.
    found_bad "$_guarded" "$(grep -av pop_var_context "$_said")"
    finish
}

load_modules() {
    local name loaded=()
    trying "the modules"
    if ! type module &> /dev/null; then
        found_bad "This node has no module command, so $* cannot be loaded. Name no modules, and give the program's folder under Software."
        return
    fi
    for name; do
        # Environment Modules 3 reports an error with the exit status 0.
        if module load "$name" &> "$_said" && ! grep -q 'ERROR:' "$_said"; then
            loaded+=("$name")
        else
            found_bad "The module $name does not load. Look for its name with “module avail”, and correct it under Software or in the cluster's settings." "$(< "$_said")"
        fi
    done
    ((${#loaded[@]} == 0)) || found_good "Modules that load: ${loaded[*]}."
}

_has_runtime() {
    case $1 in
        pyxis) srun --help 2>&1 | grep -q -- --container-image ;;
        apptainer) command -v apptainer > /dev/null ;;
    esac
}

# Ends the check unless the runtime $1 and the image $2 are there.
need_container() {
    local runtime=$1 image=$2 other=pyxis lack="apptainer is not on the PATH"
    local advice="Load its module under Software, or run without an image."
    if [[ $runtime == pyxis ]]; then
        other=apptainer lack="This cluster's srun has no pyxis"
        advice="Ask the admins for it, load a module for Apptainer and choose that under Container, or run without an image."
    fi
    if ! _has_runtime "$runtime"; then
        _has_runtime $other && advice="Choose $other under Container, which is there."
        found_bad "$lack, so the image cannot start. $advice"
    elif [[ $image == /* && ! -r $image ]]; then
        found_bad "The image $image does not exist on $SLURMD_NODENAME, or you may not read it. Correct its path under Container."
    else
        trying "the image $image"
        return
    fi
    found_unknown "Nothing was tried in the container."
    finish
}

# Runs inside.sh, in the container if there is one. It starts only once, since that may pull it.
probe_inside() {
    local out=$here/nodeglass-inside.txt
    "${one_task[@]}" sh -c 'echo "nodeglass: trying the programs"; exec bash "$@"' sh \
        "$here/nodeglass-inside.sh" "$here" "$image" "$with_mpi" "${programs[@]}" \
        2> "$_said" < /dev/null | tee "$out"
    local status=${PIPESTATUS[0]}
    if [[ $image ]] && ! grep -q '^nodeglass: trying' "$out"; then
        found_bad "The image $image does not start. Correct it or its mounts under Container, or show the admins what it printed." "$(cat "$_said" "$out")"
        found_unknown "Nothing was tried in the container."
    elif ((status)); then
        found_unknown "The probes ended early, so more may be wrong. They need bash${image:+ in the image}." "$(< "$_said")"
    fi
    _library=$(sed -n 's/^nodeglass: mpi library //p' "$out")
}

# Starts two ranks under the plugin $1, and sets $_outcome to what came of it.
_start_ranks() {
    trying "two MPI ranks under ${1:-the default plugin}"
    env ${1:+"SLURM_MPI_TYPE=$1"} "${two_tasks[@]}" \
        python3 "$here/nodeglass-mpi_ranks.py" "$_library" &> "$_said" < /dev/null
    if (($(grep -c 'nodeglass-rank: exchanged' "$_said") == 2)); then
        _outcome=exchanged
    else
        _outcome=$(sed -n 's/.*nodeglass-rank: \(joined\|alone\|unloaded\).*/\1/p' "$_said" | head -n 1)
    fi
}

probe_mpi() {
    [[ $_library ]] || return 0
    local plugin="the MPI plugin ${_mpi:-that Slurm has as its default}" ranks="Two ranks"
    ((SLURM_JOB_NUM_NODES == 1)) || ranks="Two ranks on two nodes"
    _start_ranks "$_mpi"
    local said fault other others=()
    said=$(grep -av 'nodeglass-rank: ' "$_said")
    case $_outcome in
        exchanged)
            found_good "$ranks join and exchange a message under $plugin."
            return ;;
        joined)
            found_bad "$ranks join under $plugin, but cannot exchange a message. Tell MPI which network to use, under Environment variables." "$said"
            return ;;
        unloaded)
            found_unknown "MPI was not tried, since Python could not use $_library." "$said"
            return ;;
        alone) fault="Under $plugin each rank runs alone." ;;
        *) fault="$ranks do not start under $plugin." ;;
    esac
    # Slurm's versions differ in how they lay this list out, and in the stream that gets it.
    for other in $(srun --mpi=list 2>&1 | grep -oE 'pmix(_v[0-9]+)?|pmi2' | sort -u); do
        [[ $other != "$_mpi" ]] || continue
        others+=("$other")
        _start_ranks "$other"
        if [[ $_outcome == exchanged || $_outcome == joined ]]; then
            found_bad "$fault They join under $other, so give that as the MPI plugin under Software." "$said"
            return
        fi
    done
    found_bad "$fault No other plugin helps${others[*]:+ (tried: ${others[*]})}. Use an MPI that was built for this Slurm, or ask the admins for its pmix plugin." "$said"
}
