# Three teams on the 16 GPUs of `godwit dev --nodes 2 --gpus 8`. Try:
#   godwit tenant apply examples/tenants.yaml
#   godwit submit examples/trainer.yaml --tenant vision
#   godwit tenant ls
half_life: 1d
tenants:
  research:
    guarantee: {h100: 12}
    weight: 2 # twice the part of spare GPUs that interns get
    max_priority: 10
    tenants:
      vision: {guarantee: {h100: 8}, share_gpus: true}
      speech: {guarantee: {h100: 4}, share_gpus: true}
  interns: # no guarantee: they run on what the others leave
    limit: 2.5
    max_priority: 0
    max_queued: 100
