"""A DAG of one Godwit job. See docs/workflows.md."""

from datetime import timedelta

from airflow.sdk import DAG
from godwit_operator import GodwitOperator

with DAG("nightly", schedule="@daily", params={"run": "echo training on $CUDA_VISIBLE_DEVICES"}):
    GodwitOperator(
        task_id="train",
        job={"name": "nightly", "gpus": 1, "run": "{{ params.run }}"},
        retries=2,
        retry_delay=timedelta(seconds=1),
    )
