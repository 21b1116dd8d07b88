# Sourced by .ci/run. Puts PostgreSQL and SeaweedFS on PATH, installing whichever is missing.
# The cluster tests start their own servers from these programs, on loopback.

if ! command -v initdb >/dev/null; then
    if ! ls /usr/lib/postgresql/*/bin/initdb >/dev/null 2>&1; then
        apt-get update -qq
        DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends postgresql
    fi
    PATH="$PATH:$(ls -d /usr/lib/postgresql/*/bin | sort -V | tail -n 1)"
fi

if ! command -v weed >/dev/null; then
    if [ ! -x /opt/seaweedfs/bin/weed ]; then
        micromamba create -y -q -p /opt/seaweedfs -c conda-forge 'seaweedfs=4.18'
    fi
    PATH="$PATH:/opt/seaweedfs/bin"
fi

export PATH
# Without the programs the cluster tests would skip, and CI would pass without them.
command -v initdb postgres weed >/dev/null && initdb --version && weed version >/dev/null
