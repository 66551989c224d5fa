{{- /*
An agent that stops never detaches, since it cannot tell an uninstall from an upgrade. So this Job
first turns the agents into cleaners. Its rights exist only while it runs. Helm prints its log,
which names the pods that stop working.
*/ -}}
{{- define "kloak.uninstallHook" -}}
annotations:
  helm.sh/hook: pre-delete
  helm.sh/hook-weight: "{{ . }}"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- define "kloak.uninstallMetadata" -}}
{{ include "kloak.metadata" (list (index . 0) "uninstall") }}
{{ include "kloak.uninstallHook" (index . 1) }}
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kloak.uninstallMetadata" (list $ 1) | nindent 2 }}
{{ include "kloak.binding" (list $ "uninstall" "Role") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kloak-uninstall
  {{- include "kloak.uninstallHook" 0 | nindent 2 }}
rules:
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kloak-uninstall
  {{- include "kloak.uninstallHook" 1 | nindent 2 }}
{{ include "kloak.binding" (list $ "uninstall" "ClusterRole") }}
---
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "kloak.uninstallMetadata" (list $ 2) | nindent 2 }}
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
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
          args: [uninstall, --log-format=text, --timeout={{ .Values.uninstall.timeout }}]
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          resources:
            requests: {cpu: 10m, memory: 32Mi}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "kloak.unprivileged" . | nindent 10 }}
{{- end }}
