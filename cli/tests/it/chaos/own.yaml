# Each fault that comes from outside a process, and those that take the leader away.
cluster: {nodes: 4, regions: [east, west, north], region_delay: 80ms}
workload: {jobs: 5, length: 6s}
gap: 0s
faults:
  - {fault: kill, target: leader, for: 4s}
  - {fault: pause, target: leader, for: 4s}
  - {fault: restart, target: leader, for: 500ms}
  - {fault: kill, target: follower, for: 500ms}
  - {fault: pause, target: follower, for: 500ms}
  - {fault: restart, target: follower, for: 500ms}
  - {fault: kill, target: agent, for: 500ms}
  - {fault: pause, target: agent, for: 500ms}
  - {fault: restart, target: agent, for: 500ms}
  - {fault: gpu_fault, for: 2s}
  - {fault: kill, target: nats, for: 500ms}
  - {fault: pause, target: nats, for: 500ms}
  - {fault: restart, target: nats, for: 500ms}
  - {fault: wipe_jetstream, for: 500ms}
  - {fault: region_loss, target: leader, for: 6s}
