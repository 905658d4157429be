description: Once each, the faults that daemons can do to themselves; made for --staging
workload: {jobs: 6, length: 30s}
gap: 10s
settle: 10m
faults:
  - {fault: kill, target: leader}
  - {fault: pause, target: leader}
  - {fault: restart, target: follower}
  - {fault: kill, target: agent}
  - {fault: partition, target: leader, direction: in}
  - {fault: partition, target: agent, for: 20s}
  - {fault: delay, target: leader, by: 300ms}
  - {fault: reclaim, notice: 10s}
  - {fault: reclaim}
  - {fault: full_disk, target: follower}
  - {fault: clock_jump, target: leader, by: -1h}
  - {fault: store_outage, for: 10s}
