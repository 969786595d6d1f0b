# Sourced by the other scripts, once they have set $root. `environment FOLDER REQUIREMENT` makes
# a virtual environment with an editable install, and sets $bin to its programs.

find_python() {
    for name in ${PYTHON:+"$PYTHON"} python3 python3.14 python3.13 python3.12 python3.11 python3.15 python; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    echo "agentrepl needs Python 3.11 or later. Install it, or set PYTHON to its path." >&2
    return 2
}

environment() {
    venv=$root/$1
    bin=$venv/bin
    # A virtual environment does not survive a move, so its place is part of the stamp.
    wanted="$root $2 $(cksum <"$root/pyproject.toml")"
    if [ -x "$bin/python" ] && [ "$(cat "$venv/stamp" 2>/dev/null)" = "$wanted" ]; then
        return
    fi
    python=$(find_python) || exit 2
    echo "Setting up $venv ..." >&2
    case $(cat "$venv/stamp" 2>/dev/null) in "$root "*) clear='' ;; *) clear=--clear ;; esac
    if ! "$python" -m venv $clear "$venv" >&2; then
        echo "Could not make a virtual environment. On Debian or Ubuntu, install python3-venv." >&2
        exit 2
    fi
    if ! (cd "$root" && "$bin/python" -m pip install -e "$2") >"$venv/pip.log" 2>&1 </dev/null; then
        tail -n 15 "$venv/pip.log" >&2
        echo "pip could not install the dependencies. Its whole output is in $venv/pip.log" >&2
        exit 2
    fi
    echo "$wanted" >"$venv/stamp"
}
