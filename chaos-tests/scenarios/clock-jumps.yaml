description: Move the coordinators' clocks an hour each way, and back again
faults:
  - {fault: clock_jump, target: leader, by: -1h}
  - {fault: clock_jump, target: leader, by: 1h}
  - {fault: clock_jump, target: follower, by: 1h}
  - {fault: kill, target: leader}
  - {fault: reclaim, notice: 5s}
