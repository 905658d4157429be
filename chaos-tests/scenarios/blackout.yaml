description: Kill all the coordinators at once, then every daemon
faults:
  - {fault: kill, target: coordinator, count: all}
  - {fault: kill, target: daemon, count: all}
