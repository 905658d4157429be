#!/usr/bin/env bash
# Installs Slurm and munge from the system's packages, unless they are there already.
#
# They cannot be unpacked under .tools like the other tools: their plugins' paths are built in.
set -euo pipefail
PATH=$PATH:/usr/sbin

if hash slurmctld slurmd sbatch munged mungekey 2>/dev/null; then exit; fi
if ((EUID != 0)) || ! hash apt-get 2>/dev/null; then
    echo "x: installing Slurm needs root and apt; put Slurm and munge on PATH," \
        "or leave slurm out with --only" >&2
    exit 1
fi
echo "x: installing the slurm-wlm and munge packages, once" >&2
apt-get -qq update >&2
DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends slurm-wlm munge >&2
