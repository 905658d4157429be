description: Kill, pause and restart a follower, then take the majority away
faults:
  - {fault: kill, target: follower}
  - {fault: pause, target: follower}
  - {fault: restart, target: follower}
  - {fault: kill, target: follower, count: all}
