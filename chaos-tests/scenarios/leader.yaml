description: Kill, pause and restart the leader
faults:
  - {fault: kill, target: leader}
  - {fault: pause, target: leader}
  - {fault: restart, target: leader}
