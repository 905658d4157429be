"""A DAG with each form of `job`. Every command ends in .yaml, like the name of a file."""

from airflow.sdk import DAG
from godwit_operator import GodwitOperator

with DAG("forms"):
    GodwitOperator(task_id="mapping", job={"run": "echo mapping {{ ds }}.yaml"})
    GodwitOperator(task_id="text", job="run: echo text {{ ds }}.yaml")
    GodwitOperator(task_id="file", job="job.yaml")
    GodwitOperator.partial(task_id="mapped").expand(job=[{"run": "echo mapped 2025-01-01.yaml"}])
