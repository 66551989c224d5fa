{{- $controller := .Values.controller -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "kloak.metadata" (list $ "controller") | nindent 2 }}
spec:
  replicas: {{ $controller.replicas }}
  selector:
    matchLabels:
      {{- include "kloak.labels" "controller" | nindent 6 }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        {{- include "kloak.podLabels" "controller" | nindent 8 }}
      {{- with $controller.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: kloak-controller
      enableServiceLinks: false
      {{- include "kloak.placement" (list $ $controller) | trim | nindent 6 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "kloak.labels" "controller" | nindent 14 }}
      containers:
        - name: controller
          {{- include "kloak.image" . | nindent 10 }}
          args:
            - controller
            {{- include "kloak.sharedArgs" . | nindent 12 }}
            - --certificate-lifetime={{ $controller.certificateLifetime }}
            - --webhook-bind-address=:9443
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8080
            {{- range $controller.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          {{- include "kloak.probes" . | nindent 10 }}
          resources:
            {{- toYaml $controller.resources | nindent 12 }}
          {{- include "kloak.unprivileged" . | nindent 10 }}
{{- if gt (int $controller.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "kloak.metadata" (list $ "controller") | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "kloak.labels" "controller" | nindent 6 }}
{{- end }}
---
# The controller fills in this Lease. It is here so that it goes with the release.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  {{- include "kloak.metadata" (list $ "controller") | nindent 2 }}
