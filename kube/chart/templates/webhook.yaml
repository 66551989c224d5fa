{{- define "kloak.webhook" -}}
admissionReviewVersions: [v1]
sideEffects: None
clientConfig:
  service: {name: kloak-webhook, namespace: {{ (index . 0).Release.Namespace | quote }}, path: {{ index . 1 }}, port: 443}
{{- end }}

{{- define "kloak.mutatingWebhook" -}}
{{ include "kloak.webhook" (list . "/mutate") }}
timeoutSeconds: {{ .Values.controller.webhookTimeoutSeconds }}
failurePolicy: Fail
# Another webhook may add a container after this one has run.
reinvocationPolicy: IfNeeded
rules:
  - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
  - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers], scope: Namespaced}
{{- end -}}

apiVersion: v1
kind: Service
metadata:
  {{- include "kloak.metadata" (list $ "webhook") | nindent 2 }}
spec:
  selector:
    {{- include "kloak.labels" "controller" | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
---
# The controller keeps its certificates in this Secret. It is here so that it goes with the release.
apiVersion: v1
kind: Secret
metadata:
  {{- include "kloak.metadata" (list $ "webhook") | nindent 2 }}
---
# The API server itself decides which pods are enabled. So these fail closed for those pods, and
# are never called for others.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kloak
webhooks:
  - name: enabled-pods.getkloak.io
    {{- include "kloak.mutatingWebhook" . | nindent 4 }}
    matchConditions:
      - name: pod-opts-in
        expression: >-
          object.metadata.?labels[?'getkloak.io/enabled'].orValue('false').trim().lowerAscii() != 'false' ||
          object.metadata.?annotations[?'getkloak.io/enabled'].orValue('false').trim().lowerAscii() != 'false'
  - name: enabled-namespaces.getkloak.io
    {{- include "kloak.mutatingWebhook" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - {key: getkloak.io/enabled, operator: Exists}
        - {key: getkloak.io/enabled, operator: NotIn, values: ["false", "False", "FALSE"]}
    matchConditions:
      - name: pod-leaves-it-to-its-namespace
        expression: >-
          !object.metadata.?labels[?'getkloak.io/enabled'].hasValue() &&
          !object.metadata.?annotations[?'getkloak.io/enabled'].hasValue()
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kloak
webhooks:
  - name: annotations.getkloak.io
    {{- include "kloak.webhook" (list $ "/validate") | nindent 4 }}
    timeoutSeconds: 3
    # A rotation must not wait for the controller. A fault that gets past is refused by the agents.
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [secrets, pods, namespaces]}
    matchConditions:
      - name: speaks-to-kloak
        expression: >-
          [object.metadata.?labels.orValue({}), object.metadata.?annotations.orValue({})].exists(m, m.exists(key,
          key.lowerAscii().matches('^(getkloak[.][a-z]+|kloak[.]io|getcloak[.]io)/') &&
          !(key in ['getkloak.io/managed', 'getkloak.io/owner', 'getkloak.io/placeholders']) &&
          !(key == 'getkloak.io/enabled' && m[key] == 'false')))
