# RBAC cannot say which Secrets the controller may write, or which fields of its webhooks.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kloak-controller
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE, DELETE], resources: [secrets]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [leases]}
      - apiGroups: [admissionregistration.k8s.io]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
  matchConditions:
    - name: by-the-controller
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:kloak-controller'
  variables:
    - {name: versions, expression: "[dyn(object), dyn(oldObject)].filter(o, o != null)"}
    - name: webhooks
      expression: >-
        variables.versions.map(o, o.?webhooks.orValue([]).map(w, [
        w.?name, w.?rules, w.?failurePolicy, w.?matchPolicy, w.?matchConditions, w.?namespaceSelector, w.?objectSelector,
        w.?timeoutSeconds, w.?reinvocationPolicy, w.clientConfig.?url, w.clientConfig.?service.?name,
        w.clientConfig.?service.?namespace, w.clientConfig.?service.?port]))
  validations:
    - message: Kloak's controller writes no Secret but its shadows and its certificates.
      expression: >-
        request.kind.kind != 'Secret' || variables.versions.all(o, o.?type.orValue('Opaque') == 'Opaque' && (
        o.metadata.name == 'kloak-webhook' && request.namespace == '{{ .Release.Namespace }}' ||
        o.metadata.name.endsWith('-kloak') && (o.metadata.?labels[?'getkloak.io/managed'].orValue('') == 'true' ||
        o.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Secret' && owner.name + '-kloak' == o.metadata.name))))
    - message: Kloak's controller makes no Lease but its own.
      expression: request.kind.kind != 'Lease' || object.metadata.name == 'kloak-controller'
    - message: Kloak's controller changes only the certificates and the paths of its webhooks.
      expression: >-
        !request.kind.kind.endsWith('WebhookConfiguration') || variables.webhooks[0] == variables.webhooks[1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kloak-controller
spec:
  policyName: kloak-controller
  validationActions: [Deny]
---
# The validating webhook refuses the same pods, and knows of a Secret that has no shadow yet. This
# holds while it does not answer, and can stop no pod but one that names a shadow's Secret.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kloak-real-values
spec:
  failurePolicy: Ignore
  paramKind: {apiVersion: v1, kind: Secret}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
  matchConditions:
    - name: pod-does-not-choose
      expression: >-
        !object.metadata.?labels[?'getkloak.io/enabled'].hasValue() && !object.metadata.?annotations[?'getkloak.io/enabled'].hasValue()
    {{- include "kloak.inServedNamespace" . | nindent 4 }}
  validations:
    - expression: >-
        !({{ include "kloak.refersToSecret" (list "object.spec" "+ '-kloak' == params.metadata.name") | indent 8 | trim }})
      messageExpression: >-
        'this pod refers to the protected Secret ' + params.metadata.name.substring(0, params.metadata.name.size() - 6) +
        ': give the pod, or its pod template, the annotation getkloak.io/enabled: "true" to get placeholders, or "false" to get the real values'
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kloak-real-values
spec:
  policyName: kloak-real-values
  validationActions: [Deny]
  # Each shadow in the pod's namespace.
  paramRef:
    selector: {matchLabels: {getkloak.io/managed: "true"}}
    parameterNotFoundAction: Allow
---
# Kloak rewrites the events whose names start with "kloak.". An agent's have 16 hex digits and its
# node's name after that, so no node can change or hold back what another says of its pods.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: kloak-agent
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [events]}
  matchConditions:
    - name: by-an-agent
      expression: request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:kloak-agent'
    - name: rewritten
      expression: object.metadata.name.startsWith('kloak.')
  validations:
    - message: An agent of Kloak writes only its own node's events. Its token must be its pod's.
      expression: >-
        object.metadata.name.size() > 23 && object.metadata.name.substring(23) in
        request.userInfo.?extra[?'authentication.kubernetes.io/node-name'].orValue([])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kloak-agent
spec:
  policyName: kloak-agent
  validationActions: [Deny]
