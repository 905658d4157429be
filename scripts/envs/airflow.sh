# Airflow, for the test of examples/airflow.
conda=(python=3.12 pip)
pip=(apache-airflow==3.3.2)
