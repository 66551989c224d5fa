{{- define "kloak.monitoringMetadata" -}}
name: kloak
namespace: {{ (index . 0).Release.Namespace }}
labels:
  {{- toYaml (merge (dict) (index . 1).labels (include "kloak.labels" "monitoring" | fromYaml)) | nindent 2 }}
{{- end }}

{{- $monitoring := .Values.monitoring }}
{{- if $monitoring.podMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "kloak.monitoringMetadata" (list $ $monitoring.podMonitor) | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kloak
  podMetricsEndpoints:
    - port: metrics
      relabelings:
        - {action: replace, sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}
{{- end }}

{{- if $monitoring.alerts.enabled }}
{{- $group := first (.Files.Get "monitoring/alerts.yaml" | fromYaml).groups }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "kloak.monitoringMetadata" (list $ $monitoring.alerts) | nindent 2 }}
spec:
  groups:
    - name: {{ $group.name }}
      rules:
        {{- range $group.rules }}
        {{- if or $.Values.agent.nri.enabled (ne .alert "KloakNRIDisconnected") }}
        {{- toYaml (list .) | nindent 8 }}
        {{- end }}
        {{- end }}
{{- end }}

{{- if $monitoring.dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "kloak.monitoringMetadata" (list $ $monitoring.dashboard) | nindent 2 }}
data:
  kloak.json: |
    {{- .Files.Get "monitoring/dashboard.json" | trim | nindent 4 }}
{{- end }}
