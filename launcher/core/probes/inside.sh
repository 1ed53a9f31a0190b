# These probes of a check run where the benchmark's programs would: in its container, if it has one.
# The arguments are the run's directory, the image, whether to try MPI, and then each program
# followed by how the form lets a person say where it is.

here=$1 _image=$2 _with_mpi=$3
shift 3
source "$here/nodeglass-findings.sh"
source "$here/nodeglass-probes.sh"
_where=${_image:+ in the container}
_mpi_library='' _found=() _lacks_program=''

# Succeeds if the program $1 can start. Then $program is its full path.
need_program() {
    local name=${1##*/} hint=${2:-} first='' interpreter libraries missing
    program=$(type -P -- "$1")
    [[ $1 != */* ]] || program=$1
    # A name like train.py is a file that another program is given.
    local file=${program:-$1}
    if [[ -f $file && -r $file && ($name == *.py || ($name =~ \.(sh|pl|jl|jar|R)$ && ! -x $file)) ]]; then
        program=$file
        found_good "$name is at $program$_where."
        return
    elif [[ $1 == */* && ! -e $1 ]]; then
        found_bad "$1 does not exist$_where. Put it there${_image:+ with a mount under Container}${hint:+, or $hint}."
    elif [[ -z $program && $name == *.py ]]; then
        found_bad "$name was not found$_where. Install it${hint:+, and $hint}."
    elif [[ -z $program && $_image ]]; then
        found_bad "$name is not on the PATH in the container. Use an image that has it${hint:+, or $hint}."
    elif [[ -z $program ]]; then
        found_bad "$name is not on the PATH. Load its module${hint:+, or $hint}."
    elif [[ ! -f $program || ! -x $program ]]; then
        found_bad "$program is not a program that you may run. Correct its path or its permissions."
    else
        [[ $(head -c 2 "$program" | tr -d '\0') != '#!' ]] || read -r first < "$program"
        read -r -a interpreter <<< "${first#'#!'}"
        [[ ${interpreter[0]:-} != */env || ${interpreter[1]:--} == -* ]] || interpreter=("${interpreter[1]}")
        libraries=$(ldd "$program" 2>&1)
        missing=$(awk '/=> not found/ {print $1}' <<< "$libraries" | sort -u | xargs)
        if [[ $first ]] && ! [[ -x $(type -P -- "${interpreter[0]}") ]]; then
            found_bad "$program is a script for ${interpreter[0]}, which is missing$_where. Load its module, or install $name again."
        elif [[ $missing ]]; then
            found_bad "$program cannot find ${missing// /, }$_where. Load the modules that it was built with, or set LD_LIBRARY_PATH under Environment variables."
        elif grep -q 'version .* not found' <<< "$libraries"; then
            found_bad "$program needs newer libraries than it finds$_where. Build it here, or load the modules that it was built with." "$(grep 'not found' <<< "$libraries")"
        else
            [[ $libraries == *'=>'* ]] && missing=", with all its shared libraries"
            found_good "$name is at $program$_where$missing."
            _found+=("$name")
            : "${_mpi_library:=$(awk '$1 ~ /^libmpi.*\.so/ && $2 == "=>" {print $3; exit}' <<< "$libraries")}"
            return
        fi
    fi
    _lacks_program=yes
    return 1
}

# Succeeds without a finding if the program $1 was there, for probes that go on to use it.
has_program() {
    program=$(type -P -- "$1") && [[ " ${_found[*]} " == *" ${1##*/} "* ]]
}

# Succeeds if a folder can be made and written in $1. With `direct` as $2, also past the page cache.
need_writable() {
    local folder said status=1 name=$1
    [[ $1 != . ]] || name="The run's directory"
    trying "writing in ${name/#The/the}"
    if [[ ! -d $1 ]]; then
        found_bad "$name is not a folder on $SLURMD_NODENAME$_where. Make it, or give another."
    elif ! folder=$(mktemp -d "$1/nodeglass-check-XXXXXX" 2>&1); then
        found_bad "$name is not writable for you$_where. Give a folder that is." "$folder"
    else
        if ! said=$(dd if=/dev/zero of="$folder/data" bs=64k count=1 conv=fsync 2>&1); then
            found_bad "$name takes no data. Free some space or quota there, or give another folder." "$said"
        elif [[ ${2:-} == direct ]] && ! said=$(dd if=/dev/zero of="$folder/data" bs=64k count=1 oflag=direct 2>&1); then
            found_bad "$name does not support direct I/O. Turn that off, or give another folder." "$said"
        else
            found_good "$name is writable."
            status=0
        fi
        rm -rf "$folder"
    fi
    return $status
}

need_gpu() {
    local said
    trying "the GPU"
    if type -P nvidia-smi > /dev/null; then
        if said=$(nvidia-smi --query-gpu=name --format=csv,noheader 2>&1) && [[ $said ]]; then
            found_good "The job sees a GPU$_where: ${said%%$'\n'*}."
        else
            found_bad "nvidia-smi sees no GPU on $SLURMD_NODENAME$_where. Tell the admins, or leave that node out under Placement." "$said"
        fi
    else
        found_unknown "The GPU was not tried, since there is no nvidia-smi$_where."
    fi
}

# Has the torchrun $1 start one rank, which uses a GPU if $2 is above 0 and imports the modules
# that follow. So the Python that is tried is the one that the benchmark would get.
need_pytorch() {
    local torchrun=$1 said
    has_program "$torchrun" || return
    trying "PyTorch"
    said=$(PYTHONDONTWRITEBYTECODE=1 "$torchrun" --nnodes=1 --nproc_per_node=1 --max_restarts=0 \
        --rdzv_backend=c10d --rdzv_id=check --rdzv_endpoint="localhost:$((20000 + SLURM_JOB_ID % 10000))" \
        "$here/nodeglass-pytorch.py" "${@:2}" 2>&1)
    local status=$?
    grep -a '^nodeglass: ' <<< "$said"
    if ((status)) || ! grep -aq '^nodeglass: ' <<< "$said"; then
        found_bad "$program cannot run a rank with PyTorch. Install PyTorch again for its Python, or use another torchrun." "$(grep -av '^nodeglass: ' <<< "$said")"
    fi
}

# Tells the batch script which MPI library to start two ranks with, or says why there is none.
_name_mpi_library() {
    if [[ -z $_mpi_library && $_lacks_program ]]; then
        found_unknown "MPI was not tried, since that needs the program."
    elif [[ -z $_mpi_library && ${_found[*]} ]]; then
        found_unknown "MPI was not tried, since ${_found[0]} is not linked with a shared MPI library."
    elif ! python3 -c 'import ctypes' 2> /dev/null; then
        found_unknown "MPI was not tried, since that needs python3$_where."
    else
        echo "nodeglass: mpi library ${_mpi_library:-libmpi}"
    fi
}

[[ -z $_image ]] || found_good "The image $_image starts."
while (($#)); do
    need_program "$1" "$2"
    shift 2
done
[[ -z $_with_mpi ]] || _name_mpi_library
! declare -F check_probes > /dev/null || check_probes
exit 0
