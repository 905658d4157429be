"""Keeps a `godwit dev` busy with several tenants, and takes the README's picture of it.

Usage: python -m dashboard.picture GODWIT FILE.png
"""

import sys
from collections.abc import Callable
from typing import Any

from playwright.sync_api import expect

from .browser import chromium
from .cluster import Cluster, dev_cluster

SHAPE = ["--nodes", "12", "--gpus", "8", "--regions", "eu-north,us-east", "--node-timeout", "2m"]
TENANTS = {
    "language": {"guarantee": 40, "weight": 2},
    "vision": {"guarantee": 16, "limit": 40},
    "speech": {"guarantee": 16},
    "notebooks": {"limit": 6},
}
TRAINER = """
step=$(cat "$GODWIT_RESUME_FROM/step" 2>/dev/null || echo 0)
echo "starting from step $step on $GODWIT_TOTAL_GPUS GPUs"
while true; do
    sleep 2; step=$((step + 10))
    echo "step $step  loss 0.$((900 - step % 800))"
    echo "{\\"step\\": $step, \\"total\\": 5000}" >"$GODWIT_CONTROL_DIR/progress"
    [ -e "$GODWIT_CONTROL_DIR/stop" ] && last=yes
    if [ "$last" ] || [ $((step % 60)) = 0 ]; then
        entry=$GODWIT_CHECKPOINT_DIR/step-$step
        mkdir "$entry"; echo $step >"$entry/step"; touch "$entry/DONE"
    fi
    [ "$last" ] && exit
done
"""
IDLE = ["sleep", "3600"]
JOBS: list[tuple[str, dict[str, Any]]] = [
    ("vision", {"name": "vit-finetune", "gpus": 4, "run": TRAINER, "checkpoint": {}}),
    ("notebooks", {"name": "jupyter", "gpus": 0.25, "array": "0-6"}),
    ("speech", {"name": "asr-serve", "mig": "3g.40gb", "array": "0-2"}),
    ("language", {"name": "pretrain-70b", "gpus": 24}),
    ("speech", {"name": "whisper-distil", "gpus": 8}),
    ("vision", {"name": "detector", "gpus": 6}),
    ("language", {"name": "reward-model", "gpus": 4, "placement": {"regions": ["us-east"]}}),
    ("speech", {"name": "vocoder", "mig": "1g.10gb", "array": "0-4"}),
    ("vision", {"name": "embed", "gpus": 0.5, "array": "0-2"}),
    ("vision", {"name": "diffusion-xl", "gpus": 8}),
    ("language", {"name": "sft-8b", "gpus": 5}),
    ("vision", {"name": "lr-sweep", "gpus": 1, "array": "0-39%5"}),
    ("notebooks", {"name": "profiling", "gpus": 3}),
    ("speech", {"name": "diarize", "gpus": 3}),
    ("language", {"name": "evals", "gpus": 2, "array": "0-1"}),
    ("notebooks", {"name": "demo", "mig": "2g.20gb", "array": "0-2"}),
    ("language", {"name": "rlhf-70b", "gpus": 32, "after_ok": "pretrain-70b"}),
    ("speech", {"name": "tts-large", "gpus": 16}),
]


def has_saved_in(attempt: int) -> Callable[[Any], bool]:
    return lambda job: any(saved["id"]["attempt"] == attempt for saved in job["checkpoints"])


def keep_busy(cluster: Cluster) -> None:
    cluster.ask("tenant", "apply", cluster.file({"tenants": TENANTS}))
    for tenant, job in JOBS:
        cluster.submit(tenant, **{"run": IDLE, **job})
    trainer = cluster.job_when("vision", "vit-finetune", has_saved_in(1))
    cluster.ask("node", "preempt", trainer["attempts"][0]["members"][0]["node"], "--in", "10m")
    cluster.job_when("vision", "vit-finetune", has_saved_in(2))


def main(godwit: str, file: str) -> None:
    with dev_cluster(godwit, *SHAPE) as cluster, chromium() as browser:
        keep_busy(cluster)
        page = browser.new_page(viewport={"width": 1440, "height": 870})
        page.goto(f"{cluster.urls[0]}/#token={cluster.token('ops', 'admin')}")
        expect(page.locator(".node")).to_have_count(12)
        expect(page.get_by_role("slider")).to_be_enabled()
        page.screenshot(path=file)


if __name__ == "__main__":
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    main(*sys.argv[1:])
