description: Kill, pause and restart agents, for less than their lease and for more
faults:
  - {fault: kill, target: agent, for: 1s}
  - {fault: kill, target: agent, for: 15s}
  - {fault: pause, target: agent, for: 1s}
  - {fault: pause, target: agent, for: 15s}
  - {fault: restart, target: agent, count: all, for: 1s}
