{{- /*
An agent that stops never detaches, since it cannot tell an uninstall from an upgrade. So this Job
first turns the agents into cleaners. Its rights exist only while it runs.
*/ -}}
{{- define "kloak.uninstallMetadata" -}}
{{ include "kloak.metadata" (list (index . 0) "uninstall") }}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: "{{ index . 1 }}"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.uninstall.cleanNodes -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kloak.uninstallMetadata" (list $ 0) | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "kloak.uninstallMetadata" (list $ 0) | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [daemonsets], resourceNames: [kloak-agent], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kloak.uninstallMetadata" (list $ 1) | nindent 2 }}
{{ include "kloak.binding" (list $ "uninstall" "Role") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "kloak.uninstallMetadata" (list $ 2) | nindent 2 }}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        {{- include "kloak.podLabels" "uninstall" | nindent 8 }}
    spec:
      serviceAccountName: kloak-uninstall
      restartPolicy: Never
      enableServiceLinks: false
      {{- include "kloak.placement" (list $ (pick .Values.controller "nodeSelector" "tolerations")) | trim | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "kloak.image" . | nindent 10 }}
          args: [uninstall, --timeout={{ .Values.uninstall.timeout }}]
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "kloak.unprivileged" . | nindent 10 }}
{{- end }}
