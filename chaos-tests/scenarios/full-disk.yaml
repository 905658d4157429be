description: Fail every write of the leader, a follower and an agent
faults:
  - {fault: full_disk, target: leader}
  - {fault: full_disk, target: follower}
  - {fault: full_disk, target: agent, for: 10s}
