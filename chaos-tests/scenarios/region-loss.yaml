description: Lose the leader's region, then a follower's, with 80 ms between regions
cluster:
  nodes: 6
  regions: [east, west, north]
  region_delay: 80ms
  node_timeout: 10s
workload: {jobs: 7, length: 40s}
gap: 10s
faults:
  - {fault: region_loss, target: leader, for: 30s}
  - {fault: region_loss, target: follower, for: 30s}
