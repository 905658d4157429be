#!/usr/bin/env bash
# Usage: real-kubelet.sh [PYTEST ARGUMENT...]
#
# Runs the tests that need real kubelets. It needs root, containerd, runc and Debian's apt.
#
# They run in namespaces and a cgroup of their own, with no network but their own. So they meet no
# other container engine, and all that they start ends with them.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$(realpath -m "${GODWIT_TOOLS:-.tools}")
parts=$tools/kubelet-parts
export PATH=$PATH:/usr/sbin

if [[ ${GODWIT_KUBELET_CGROUP:-} ]]; then
    # The kubelet and containerd have paths here that no setting moves.
    for folder in /run /var/lib /var/log; do mount -t tmpfs tmpfs "$folder"; done
    # A kubelet would write these for the whole machine, unless it finds them so already.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        [[ -e /proc/sys/${setting%=*} ]] || continue
        file=$(mktemp -p /run)
        echo "${setting#*=}" >"$file"
        mount --bind "$file" "/proc/sys/${setting%=*}"
    done
    # The mounts were made private first, so this shares them only within this namespace.
    mount --make-rshared /
    ip link set lo up
    cd integrations/kubernetes/tests
    # As the first process here, this shell reaps the orphans. It must not exec.
    GODWIT_KUBELET_PARTS=$parts "$tools/envs/kubernetes/bin/python" -Bm pytest \
        test_real_kubelet.py "$@" || exit
    exit 0
fi

if ((EUID != 0)) || ! hash containerd ctr runc apt-get ip 2>/dev/null; then
    echo "skipping the real kubelet: it needs root, containerd, runc, iproute2 and apt" >&2
    [[ -z ${CI:-} ]]
    exit
fi
scripts/install-env.sh kubernetes
if [[ ! -d $parts ]]; then
    scratch=$(mktemp -d "$tools/scratch.XXXXXX")
    (cd "$scratch" && apt-get -qq -o APT::Sandbox::User=root download busybox-static \
        containernetworking-plugins)
    for package in "$scratch"/*.deb; do dpkg-deb --extract "$package" "$scratch/parts"; done
    mv "$scratch/parts" "$parts"
    rm -r "$scratch"
fi

export GODWIT_KUBELET_CGROUP=godwit-kubelets-$$
remove_cgroups() {
    for top in /sys/fs/cgroup{,/*}/"$GODWIT_KUBELET_CGROUP"; do
        # After an interruption, the pods' processes may still be dying.
        for _ in {1..100}; do
            [[ -d $top ]] || break
            find "$top" -depth -type d -delete 2>/dev/null || sleep 0.1
        done
        [[ ! -d $top ]] || echo "cannot remove the cgroup $top" >&2
    done
}
trap remove_cgroups EXIT
unshare --mount --net --uts --ipc --pid --fork --kill-child --mount-proc scripts/real-kubelet.sh "$@"
