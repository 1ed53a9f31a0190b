# shellcheck shell=sh
# probe FILE...: what a host is and has. Changes nothing.
packages() { dpkg-query -W -f '${Package} ${Status}\n' | sed -n 's/ [a-z]* ok installed$//p'; }
offered() { apt-cache policy "$1" | sed -n 's/^ *Candidate: //p'; }
running() {
    for name in munge mariadb slurmdbd slurmctld slurmd; do
        if is_running "$name"; then echo "$name"; fi
    done
}
# Under cgroup v2 one slurmstepd is always there, but only a job's has its number in its title.
jobs_here() {
    for process in $(grep -lsx slurmstepd /proc/[0-9]*/comm); do
        tr '\0' '\n' < "${process%comm}cmdline" | sed -n 's/^slurmstepd: \[\([0-9]*\)\..*/\1/p'
    done
    true
}
cgroups() {
    cd /sys/fs/cgroup
    if [ -e cgroup.controllers ]; then
        [ -w . ] && grep -w cpuset cgroup.controllers | grep -qw memory && echo v2
    else
        [ -w cpuset ] && [ -w memory ] && [ -w devices ] && [ -w freezer ] && echo v1
    fi
}
nvidia_cards() {
    for device in $(grep -lsx 0x10de /sys/bus/pci/devices/*/vendor); do
        grep '^0x03' "${device%vendor}class" || true
    done
}

say time date +%s
say identity sh -c 'cat /proc/sys/kernel/random/boot_id; readlink /proc/self/ns/net'
say name uname -n
say os cat /etc/os-release
say systemd has_systemd
say cgroups cgroups
say cpus lscpu --parse=CORE,SOCKET
say slurmd_shape timeout 30 slurmd -C
say memory grep MemTotal /proc/meminfo
say gpus timeout 60 nvidia-smi -q -x
say nvidia_cards nvidia_cards
say addresses ip -o -4 address show up scope global
say route ip -o -4 route show default
say bare_addresses hostname -I
say packages packages
say slurm_installed dpkg-query -W -f '${Version}' slurmd
say slurm_offered offered slurmd
say mysql_plugin offered slurm-wlm-mysql-plugin
say slurm_uid id -u slurm
say running running
say jobs jobs_here
say plugins ls /usr/local/lib/nodeglass
for program in slurmd slurmctld enroot nvidia-container-cli; do
    say "program:$program" command -v "$program"
done
for file in "$@"; do
    [ -e "$file" ] || continue
    content=$(base64 -w0 "$file")
    echo "file:$file $content"
    say "mode:$file" stat -L -c '%U %a' "$file"
done
