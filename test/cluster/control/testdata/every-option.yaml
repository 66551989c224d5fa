image:
  repository: example.test/kloak
  digest: sha256:0000000000000000000000000000000000000000000000000000000000000000
  pullSecrets: [pull]
defaults: {in: anywhere, hosts: "*"}
agent:
  nri: {enabled: false}
  seLinuxType: super_t
  pinDir: /run/bpf/kloak
  trustedProxies: ["http://squid.egress.svc.cluster.local:3128/", "10.8.0.0/24:8080", "[fd00::7]:3128"]
  trustedDNSServers: [169.254.20.10, "fd00::a"]
  extraArgs: [--host-root=/proc/1/root]
  podAnnotations: {team: platform}
  affinity: &affinity
    nodeAffinity:
      requiredDuringSchedulingIgnoredDuringExecution:
        nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
controller:
  replicas: 1
  extraArgs: [--shutdown-delay=1s]
  podAnnotations: {team: platform}
  tolerations: [{key: system, operator: Exists}]
  affinity: *affinity
  priorityClassName: ""
monitoring:
  podMonitor: {enabled: true, labels: {release: prometheus}}
  alerts: {enabled: true}
  dashboard: {enabled: true}
