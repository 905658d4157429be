# Each fault that a daemon can do to itself.
workload: {jobs: 4, length: 6s}
gap: 0s
faults:
  - {fault: partition, target: leader, for: 2s}
  - {fault: partition, target: leader, direction: in, for: 2s}
  - {fault: partition, target: leader, direction: out, for: 2s}
  - {fault: kill, target: leader, for: 2s}
  - {fault: pause, target: leader, for: 2s}
  - {fault: restart, target: agent, for: 500ms}
  - {fault: partition, target: agent, direction: out, for: 5s}
  - {fault: delay, target: agent, count: all, by: 300ms, for: 1s}
  - {fault: full_disk, target: leader, for: 2s}
  - {fault: full_disk, target: agent, for: 2s}
  - {fault: clock_jump, by: -1h, for: 1s}
  - {fault: clock_jump, by: 1m, for: 1s}
  - {fault: store_outage, for: 2s}
  - {fault: reclaim, count: 2, notice: 6s, for: 500ms}
  - {fault: reclaim, count: all, for: 500ms}
