description: Take most of the nodes away at once, with notice and without
cluster: {nodes: 6}
workload: {jobs: 8, length: 20s}
faults:
  - {fault: reclaim, count: 4, notice: 5s}
  - {fault: reclaim, count: 4}
  - {fault: reclaim, count: all, notice: 5s}
  - {fault: reclaim, count: all}
