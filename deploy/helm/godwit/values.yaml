# docs/deployment.md shows these in use.

# Built from deploy/Dockerfile, and pushed to a registry of your own.
image:
  repository: godwit
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []
clusterDomain: cluster.local

# Where checkpoints, output and history go.
store:
  # s3://, gs:// or az://BUCKET/PREFIX. Without one, the store is a folder on `volume`.
  url: ""
  endpoint: ""
  region: ""
  # aws, gcp or azure, to ask that cloud's metadata service for credentials.
  instanceCredentials: ""
  # Variables such as AWS_ACCESS_KEY_ID, or the name of a Secret that holds them.
  credentials: {}
  existingSecret: ""
  volume:
    existingClaim: ""
    # Every coordinator mounts it. ReadWriteOnce will do if they share a node.
    accessMode: ReadWriteMany
    storageClass: ""
    size: 100Gi

# Each name gets a login, and a Secret RELEASE-KIND-NAME with its file.
access:
  admins: [admin]
  tenants: []
  # Machines outside Kubernetes that run an agent.
  nodes: []
  # A new number gives that login a new password, as in {tenant.vision: 2}.
  rotations: {}

# Generated at the first install, and kept in the Secret RELEASE-credentials. Set all three where
# Helm cannot read that back, as under Argo CD, and where several releases form one cluster.
credentials:
  # Every password follows from it.
  seed: ""
  # The authority that signs the certificates of NATS and of the HTTP API, as PEM.
  caCert: ""
  caKey: ""

nats:
  # With `urls`, no server is installed. `ca` is PEM; without it the image's authorities count.
  external:
    urls: []
    ca: ""
  # HOST:PORT at which people and agents outside Kubernetes reach `service`. The default suits
  # kubectl port-forward.
  publicAddress: 127.0.0.1:4222
  service:
    type: ClusterIP
    annotations: {}
  image:
    repository: nats
    tag: 2.10.27
    pullPolicy: IfNotPresent
  replicas: 3
  volume:
    storageClass: ""
    size: 10Gi
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

coordinator:
  # 1, 3 or 5. To change it later, see docs/deployment.md.
  replicas: 3
  # Any of a coordinator's settings from docs/operations.md that the chart does not set itself.
  settings:
    # Longer than a change of bridge takes, so that it costs no node.
    node_timeout: 30s
  # More variables, such as OTEL_EXPORTER_OTLP_ENDPOINT, as in a pod's `env`.
  env: []
  # For a cloud's workload identity.
  serviceAccountAnnotations: {}
  volume:
    storageClass: ""
    size: 10Gi
  resources:
    requests: {cpu: 250m, memory: 512Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

# The HTTP API and the dashboard, on port 7700 of the Service RELEASE-api.
http:
  enabled: true
  # false if a proxy in front has TLS.
  tls: true
  # More names for the generated certificate, or a kubernetes.io/tls Secret to use in its place.
  hosts: []
  existingSecret: ""
  service:
    type: ClusterIP
    annotations: {}

# godwit-kube. docs/kubernetes.md explains its flags.
bridge:
  enabled: true
  replicas: 2
  # The name of this Kubernetes cluster within Godwit. With `regions`, it is the region's.
  cluster: kubernetes
  schedulerName: godwit
  # More flags, such as --node-selector=pool=training.
  args: []
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  nodeSelector: {}
  tolerations: []
  affinity: {}
  priorityClassName: ""
  podAnnotations: {}

# Godwit's own jobs as pods. They need the store: a bucket, or `storeClaim`.
jobs:
  enabled: true
  # It holds a bridge's login and the store's credentials, so give tenants no rights in it.
  namespace: godwit-jobs
  createNamespace: true
  # A claim in that namespace for the same folder as store.volume.
  storeClaim: ""
  # The claims in that namespace that serve jobs' `mounts`, as in {/data: datasets}.
  volumes: {}

# For the Prometheus operator.
serviceMonitor:
  enabled: false
  interval: 15s
  labels: {}

# One cluster over three or five regions, with a release in each; see examples/regions.yaml.
regions: {}
# This release's region.
region: ""
