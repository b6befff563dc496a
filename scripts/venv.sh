# Shared by the other scripts, which source it from the root of the repository.

pip_install() {
    python3 -m pip install --quiet --disable-pip-version-check "$@"
}

# Installs those of the Debian packages that are missing, if that needs no password.
apt_install() {
    command -v apt-get >/dev/null || return 1
    local missing=() as_root=() package
    for package in "$@"; do
        [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    if ((EUID)); then
        sudo -n true 2>/dev/null || return 1
        as_root=(sudo -n)
    fi
    echo "Installing ${missing[*]}"
    if [[ " ${missing[*]} " == *" boinc-client "* ]]; then
        keep_boinc_service_off "${as_root[@]}" || return 1
    fi
    if [[ " ${missing[*]} " == *" postgresql "* ]]; then
        make_no_postgres_cluster "${as_root[@]}" || return 1
    fi
    "${as_root[@]}" apt-get update -qq || true
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends \
        -o Dpkg::Options::=--force-confold "${missing[@]}" >/dev/null
}

# The package would start its service now and at every boot, and the service contacts outside hosts.
# The arguments are the command that gives root.
keep_boinc_service_off() {
    echo "BOINC's service stays off. To use it: systemctl unmask boinc-client, and ENABLED=1 in /etc/default/boinc-client"
    "$@" mkdir -p /etc/systemd/system /etc/default &&
        "$@" ln -sb /dev/null /etc/systemd/system/boinc-client.service &&
        echo 'ENABLED="0"' | "$@" tee -a /etc/default/boinc-client >/dev/null
}

# The package would make a cluster, and start it now and at every boot. The tests start one of their own.
make_no_postgres_cluster() {
    local folder=/etc/postgresql-common/createcluster.d
    echo "PostgreSQL gets no system cluster. To make one: pg_createcluster VERSION main --start"
    "$@" mkdir -p "$folder" && echo 'create_main_cluster = false' | "$@" tee "$folder/no-main-cluster.conf" >/dev/null
}

# Installs a program that Debian lacks, from a package of conda-forge, in a folder of its name in .venv.
conda_install() {
    command -v "$1" >/dev/null || [[ -x .venv/$1/bin/$1 ]] && return 0
    command -v micromamba >/dev/null || return 1
    echo "Installing $2 in .venv/$1"
    micromamba create --quiet --yes --prefix "$PWD/.venv/$1" --override-channels --channel conda-forge "$2" >/dev/null
}

find_python() {
    local python
    for python in ${PYTHON:-python3 python3.14 python3.13 python3.12 python3.11}; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    echo "stoker needs Python 3.11 or later. Install it, or name it with PYTHON=/path/to/python." >&2
    return 1
}

# Makes .venv if need be, puts it first in PATH, and installs this checkout in it with the given extra.
use_venv() {
    if ! .venv/bin/python3 -m pip --version >/dev/null 2>&1; then
        local python
        python=$(find_python)
        if ! "$python" -c 'import ensurepip' 2>/dev/null && ! apt_install python3-venv; then
            echo "$python cannot make virtual environments. On Debian or Ubuntu: sudo apt install python3-venv" >&2
            return 1
        fi
        "$python" -m venv --clear .venv
    fi
    export PATH="$PWD/.venv/bin:$PATH"
    echo "Installing stoker in .venv"
    pip_install --editable ".[$1]"
}
