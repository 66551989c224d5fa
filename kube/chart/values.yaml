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

# The namespaces that Kloak serves, which must exist. It has no right on the Secrets of others. Empty for all.
namespaces: []

networkPolicy:
  enabled: true
  # Peers, as in a NetworkPolicy's `from`. Empty means anywhere.
  metricsFrom: []
  # Where the API server's calls come from, such as [{ipBlock: {cidr: 172.16.0.0/28}}]. Agents are always let in.
  apiServerFrom: []

# How often the agent and the controller check everything again.
resyncPeriod: 5m

agent:
  nri:
    # Without NRI, enabled pods start a little later.
    enabled: true
    socket: /var/run/nri/nri.sock
  # A directory of its own on the node's bpffs. Where the parent is empty and no bpffs, the agent mounts one.
  pinDir: /sys/fs/bpf/kloak
  cgroupPath: /sys/fs/cgroup
  # Beside the kubelet's cluster DNS and its Service.
  trustedDNSServers: []
  # HTTP proxies through which a CONNECT to an allowed host is swapped, as HOST:PORT with no login.
  trustedProxies: []
  virtualIP:
    # Nothing that pods must reach may lie in these.
    ranges: [198.18.0.0/16, "2001:2::/48"]
    retention: 24h
  audit:
    # A line of JSON for each swap, refusal and masking, on the agent's standard output.
    enabled: true
  # Bottlerocket needs super_t.
  seLinuxType: spc_t
  extraArgs: []
  # Starting containers wait for the agent, so it needs its share of a busy node's CPU.
  # The kernel charges the maps' memory to the agent, so a limit must leave room for them.
  resources:
    requests: {cpu: 100m, memory: 128Mi}
  priorityClassName: system-node-critical
  # On a node with no agent, enabled pods wait and never start.
  nodeSelector: {kubernetes.io/os: linux}
  tolerations: [{operator: Exists}]
  # Give this label to a node that cannot be served, so that no rollout waits for it.
  affinity:
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms:
          - matchExpressions: [{key: getkloak.io/agent, operator: NotIn, values: ["false"]}]
  podAnnotations: {}

controller:
  # While no replica answers, enabled pods cannot be created or started, and rotations wait.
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
