description: Take the store away from one agent, from the leader, and from everybody
faults:
  - {fault: store_outage, target: agent, count: 1, for: 10s}
  - {fault: store_outage, target: leader, for: 10s}
  - {fault: store_outage, for: 15s}
