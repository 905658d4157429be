description: Cut and delay the links of the leader, a follower and agents, both ways and one way
faults:
  - {fault: partition, target: leader}
  - {fault: partition, target: leader, direction: in}
  - {fault: partition, target: leader, direction: out}
  - {fault: partition, target: follower, direction: in}
  - {fault: partition, target: agent, for: 15s}
  - {fault: partition, target: agent, direction: in, for: 15s}
  - {fault: partition, target: agent, direction: out, for: 15s}
  - {fault: delay, target: leader, by: 300ms}
  - {fault: delay, target: agent, count: all, by: 1s}
