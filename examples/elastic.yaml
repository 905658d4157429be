# A job that takes the whole cluster, shrinks for a newcomer and grows back. While it runs, try:
#   godwit run --gpus 8 -- sleep 20
#   godwit status elastic
name: elastic
run: sh elastic.sh
run_on: first
workdir: .
gpus: 2..16
env: {STEPS: 2000}
checkpoint: {grace: 30s}
