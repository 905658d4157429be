# One Godwit cluster over three regions, each with a Kubernetes cluster of its own. Install this
# file in each, with the same `credentials` and with --set region=NAME. Each release runs one NATS
# server, one coordinator and its own bridge.
regions:
  east:
    # The other regions reach its Service on this port, and on the one 2000 above.
    nats: nats.east.example:4222
    store: s3://acme-east/godwit
    storeRegion: us-east-1
  west:
    nats: nats.west.example:4222
    store: s3://acme-west/godwit
    storeRegion: us-west-2
  north:
    nats: nats.north.example:4222
    store: s3://acme-north/godwit
    storeRegion: ca-central-1

nats:
  service:
    type: LoadBalancer

coordinator:
  settings:
    leader_region: east

store:
  instanceCredentials: aws

access:
  tenants: [vision, speech]
