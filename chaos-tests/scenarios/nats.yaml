description: Kill, pause and restart the NATS server, and wipe its JetStream
faults:
  - {fault: kill, target: nats}
  - {fault: pause, target: nats, for: 10s}
  - {fault: restart, target: nats, for: 1s}
  - {fault: wipe_jetstream, for: 2s}
