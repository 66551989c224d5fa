apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "kloak.metadata" (list $ "controller") | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kloak-controller
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, delete]}
  # To warn about pods, and to name those that must restart.
  - {apiGroups: [""], resources: [pods, namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # To bring the Java agent to the namespaces whose pods ask for it.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kloak-java-agent], verbs: [list, watch, create, patch]}
  # To publish the webhooks' certificate.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kloak]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kloak-controller
{{ include "kloak.binding" (list $ "controller" "ClusterRole") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "kloak.metadata" (list $ "controller") | nindent 2 }}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kloak-controller], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "kloak.metadata" (list $ "controller") | nindent 2 }}
{{ include "kloak.binding" (list $ "controller" "Role") }}
