# These functions write a check's findings to the log, where check_findings.py reads them.
# Each takes a sentence, and optionally the output that shows it.

found_good() { _finding good "$@"; }
found_unknown() { _finding unknown "$@"; }

found_bad() {
    if [[ ${_job_has_setup:-} ]]; then
        _finding unknown "$1 The job may work all the same, since its own commands set up software, and a check does not run them." "${2:-}"
    else
        _finding bad "$@"
    fi
}

# Names what comes next, which the page shows if it takes long or never ends.
trying() { _finding trying "$1"; }

_finding() {
    printf 'nodeglass: %s %s\n' "$1" "${2//$'\n'/ }"
    printf '%s\n' "${3:-}" | tr '\r' '\n' | grep -av '^[-[:space:]]*$' | uniq | tail -n 40 |
        cut -c 1-300 | sed 's/^/nodeglass: | /'
}
