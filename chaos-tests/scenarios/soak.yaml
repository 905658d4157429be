description: Every kind of fault at random, two at a time, for half an hour in three regions
cluster:
  nodes: 6
  regions: [east, west, north]
  region_delay: 20ms
workload: {jobs: 8, length: 12s}
random: {duration: 30m, at_once: 2, min_faults: 200}
gap: 2s
settle: 5m
faults:
  - {fault: kill, target: leader, for: 3s}
  - {fault: kill, target: follower, for: 3s}
  - {fault: kill, target: agent, for: 1s}
  - {fault: kill, target: agent, for: 8s}
  - {fault: kill, target: nats, for: 3s}
  - {fault: kill, target: coordinator, count: all, for: 1s}
  - {fault: pause, target: leader, for: 4s}
  - {fault: pause, target: follower, for: 3s}
  - {fault: pause, target: agent, for: 8s}
  - {fault: pause, target: nats, for: 4s}
  - {fault: restart, target: leader, for: 1s}
  - {fault: restart, target: follower, for: 1s}
  - {fault: restart, target: agent, for: 1s}
  - {fault: restart, target: nats, for: 1s}
  - {fault: partition, target: leader, for: 4s}
  - {fault: partition, target: leader, direction: in, for: 4s}
  - {fault: partition, target: leader, direction: out, for: 4s}
  - {fault: partition, target: follower, direction: in, for: 4s}
  - {fault: partition, target: agent, for: 12s}
  - {fault: partition, target: agent, direction: in, for: 6s}
  - {fault: partition, target: agent, direction: out, for: 6s}
  - {fault: delay, target: leader, by: 300ms, for: 4s}
  - {fault: delay, target: agent, count: 3, by: 1s, for: 4s}
  - {fault: wipe_jetstream, for: 1s}
  - {fault: reclaim, count: 3, notice: 4s, for: 2s}
  - {fault: reclaim, count: 3, for: 4s}
  - {fault: region_loss, for: 10s}
  - {fault: full_disk, target: coordinator, for: 4s}
  - {fault: full_disk, target: agent, for: 5s}
  - {fault: clock_jump, target: leader, by: -1h, for: 3s}
  - {fault: clock_jump, target: leader, by: 1h, for: 3s}
  - {fault: gpu_fault, for: 3s}
  - {fault: store_outage, for: 5s}
