{{- $agent := .Values.agent -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "kloak.metadata" (list $ "agent") | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "kloak.labels" "agent" | nindent 6 }}
  # The old agent stays until the new one is ready, so pods that start meanwhile are prepared.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- include "kloak.podLabels" "agent" | nindent 8 }}
      {{- with $agent.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: kloak-agent
      # The agent reaches the node's network namespace and containers' files through /proc.
      hostPID: true
      # Its own resolv.conf tells it which servers the kubelet gives to pods.
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      {{- include "kloak.placement" (list $ $agent) | trim | nindent 6 }}
      containers:
        - name: agent
          {{- include "kloak.image" . | nindent 10 }}
          args:
            - agent
            {{- include "kloak.sharedArgs" . | nindent 12 }}
            - --cgroup-path={{ $agent.cgroupPath }}
            - --nri-socket={{ if $agent.nri.enabled }}{{ $agent.nri.socket }}{{ end }}
            - --cluster-dns-file=/etc/resolv.conf
            {{- with $agent.trustedProxies }}
            - {{ print "--trusted-proxies=" (join "," .) | quote }}
            {{- end }}
            {{- with $agent.trustedDNSServers }}
            - {{ print "--trusted-dns-servers=" (join "," .) | quote }}
            {{- end }}
            - --virtual-ip-range={{ join "," $agent.virtualIP.ranges }}
            - --virtual-ip-retention={{ $agent.virtualIP.retention }}
            {{- if $agent.audit.enabled }}
            - --audit-log=-
            {{- end }}
            - --health-probe-bind-address=:9641
            - --metrics-bind-address=:9640
            {{- range $agent.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            # A variable, so that clean-node and kloakctl find the directory too.
            - name: KLOAK_PIN_DIR
              value: {{ $agent.pinDir }}
          ports:
            - {name: metrics, containerPort: 9640}
            - {name: health, containerPort: 9641}
          {{- include "kloak.probes" . | nindent 10 }}
          resources:
            {{- toYaml $agent.resources | nindent 12 }}
          securityContext:
            runAsUser: 0
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add:
                - BPF
                - PERFMON # uprobes
                - NET_ADMIN # tcx and cgroup links
                - SYS_ADMIN # entering network namespaces, and fanotify
                - SYS_CHROOT # mounting a bpffs on a node that has none
                - SYS_PTRACE # /proc/PID/root
                - DAC_READ_SEARCH # libraries that only a container's user may read
            # The runtimes' default profiles deny access to bpffs and to other containers' files.
            appArmorProfile: {type: Unconfined}
            seccompProfile: {type: Unconfined}
            seLinuxOptions: {type: {{ $agent.seLinuxType | default "spc_t" }}}
          volumeMounts:
            - {name: bpffs, mountPath: {{ dir $agent.pinDir }}}
            - {name: token, mountPath: /var/run/kloak, readOnly: true}
            - {name: cgroups, mountPath: {{ $agent.cgroupPath }}, readOnly: true}
            {{- if $agent.nri.enabled }}
            - {name: nri, mountPath: {{ dir $agent.nri.socket }}, readOnly: true}
            {{- end }}
      volumes:
        - name: bpffs
          hostPath: {path: {{ dir $agent.pinDir }}, type: Directory}
        # It shows the controller which node asks.
        - name: token
          projected:
            sources: [{serviceAccountToken: {path: token, audience: kloak-feed, expirationSeconds: 3600}}]
        - name: cgroups
          hostPath: {path: {{ $agent.cgroupPath }}, type: Directory}
        {{- if $agent.nri.enabled }}
        # The directory, since a runtime that restarts makes a new socket.
        - name: nri
          hostPath: {path: {{ dir $agent.nri.socket }}, type: DirectoryOrCreate}
        {{- end }}
