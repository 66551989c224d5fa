image:
  # Where you pushed the image.
  repository: kloak
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., which takes the tag's place.
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

log:
  level: info
  format: json

# For Secrets that leave these annotations out. With no hosts here, each Secret must list its own.
defaults:
  in: auth
  hosts: ""

# How often the agent and the controller check everything again.
resyncPeriod: 5m

agent:
  nri:
    # Without NRI, a container's first requests may leave unswapped.
    enabled: true
    socket: /var/run/nri/nri.sock
  # A directory of its own on the node's bpffs.
  pinDir: /sys/fs/bpf/kloak
  cgroupPath: /sys/fs/cgroup
  # Beside kube-dns and the kubelet's cluster DNS.
  trustedDNSServers: []
  virtualIP:
    ranges: [198.18.0.0/15, "2001:2::/48"]
    retention: 24h
  extraArgs: []
  # The kernel charges the maps' memory to the agent, so a limit must leave room for them.
  resources:
    requests: {cpu: 10m, memory: 128Mi}
  priorityClassName: system-node-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  affinity: {}
  podAnnotations: {}

controller:
  # Enabled pods cannot be created while no replica answers.
  replicas: 2
  webhookTimeoutSeconds: 10
  certificateLifetime: 8760h
  extraArgs: []
  resources:
    requests: {cpu: 10m, memory: 64Mi}
  priorityClassName: system-cluster-critical
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: []
  affinity: {}
  podAnnotations: {}

uninstall:
  # Whether `helm uninstall` detaches Kloak from each node. If not, swaps go on until the node restarts.
  cleanNodes: true
  timeout: 4m

monitoring:
  # These two need the Prometheus Operator.
  podMonitor:
    enabled: false
    labels: {}
  alerts:
    enabled: false
    labels: {}
  # A ConfigMap that Grafana's dashboard sidecar finds by its label.
  dashboard:
    enabled: false
    labels: {grafana_dashboard: "1"}
