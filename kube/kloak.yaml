# Kloak for clusters without Helm. This is kube/chart with its default values: change the chart, then run
#   scripts/test-cluster.sh ./test/cluster/control -run TestManifest -update
apiVersion: v1
kind: Namespace
metadata:
  name: kloak-system
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kloak-controller
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: controller
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: kloak
      app.kubernetes.io/component: controller
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
    - ports: [{port: webhook}]
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: kloak-agent
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: agent
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: kloak
      app.kubernetes.io/component: agent
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
---
# GKE admits pods of the critical classes only where a quota covers them. This one sets no limit, so
# it counts at once: one with a limit refuses every pod until its usage has been worked out.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: kloak-priority
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: priority
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: ["system-node-critical","system-cluster-critical"]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kloak-controller
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: kloak
      app.kubernetes.io/component: controller
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kloak-agent
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: agent
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kloak-controller
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: controller
---
# The controller keeps its certificates in this Secret. It is here so that it goes with the release.
apiVersion: v1
kind: Secret
metadata:
  name: kloak-webhook
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: webhook
---
# And their public parts in this ConfigMap, for the agents.
apiVersion: v1
kind: ConfigMap
metadata:
  name: kloak-webhook
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: webhook
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kloak-agent
rules:
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  # It has no right on Secrets: the controller gives it those of its own pods.
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # OpenShift admits the agent's pod only under this constraint. Elsewhere the rule means nothing.
  - {apiGroups: [security.openshift.io], resources: [securitycontextconstraints], resourceNames: [privileged], verbs: [use]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kloak-controller
rules:
  # The admission policy kloak-controller holds the writes to shadows.
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch, create, update, delete]}
  # To know which node needs which Secrets, and to warn about pods.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  # To bring the Java agent to the namespaces whose pods ask for it.
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kloak-java-agent], verbs: [list, watch, create, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [list, watch]}
  # To learn which node an agent is on.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  # To publish the webhooks' certificate and paths.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [kloak]
    verbs: [get, list, watch, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kloak-agent
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kloak-agent}
subjects:
  - {kind: ServiceAccount, name: kloak-agent, namespace: "kloak-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kloak-controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: kloak-controller}
subjects:
  - {kind: ServiceAccount, name: kloak-controller, namespace: "kloak-system"}
---
# To learn the addresses of the cluster's DNS Service.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kloak-agent
  namespace: kube-system
rules:
  - {apiGroups: [""], resources: [services], verbs: [list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
---
# To find the controller, and to know it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kloak-feed
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: feed
rules:
  - {apiGroups: [""], resources: [services, configmaps], resourceNames: [kloak-webhook], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: kloak-controller
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: controller
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [kloak-controller], verbs: [get, update]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [kloak-webhook], verbs: [get, list, watch, update]}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [kloak-webhook], verbs: [get, list, watch, create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kloak-agent
  namespace: kube-system
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kloak-agent}
subjects:
  - {kind: ServiceAccount, name: kloak-agent, namespace: "kloak-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kloak-feed
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: feed
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kloak-feed}
subjects:
  - {kind: ServiceAccount, name: kloak-agent, namespace: "kloak-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: kloak-controller
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: controller
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: kloak-controller}
subjects:
  - {kind: ServiceAccount, name: kloak-controller, namespace: "kloak-system"}
---
apiVersion: v1
kind: Service
metadata:
  name: kloak-webhook
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: webhook
spec:
  selector:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: controller
  ports:
    - {name: webhook, port: 443, targetPort: 9443}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: kloak-agent
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: agent
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: kloak
      app.kubernetes.io/component: agent
  # The old agent stays until the new one is ready, so pods that start meanwhile are prepared.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 10%, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kloak
        app.kubernetes.io/component: agent
        getkloak.io/enabled: "false"
    spec:
      serviceAccountName: kloak-agent
      # The agent reaches the node's network namespace and containers' files through /proc.
      hostPID: true
      # Its own resolv.conf tells it which servers the kubelet gives to pods.
      dnsPolicy: ClusterFirst
      enableServiceLinks: false
      priorityClassName: system-node-critical
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
      - operator: Exists
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: getkloak.io/agent
                operator: NotIn
                values:
                - "false"
      containers:
        - name: agent
          image: "kloak:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/kloakd]
          args:
            - agent
            - --log-level=info
            - --log-format=json
            - "--default-in=auth"
            - "--default-hosts="
            - --resync-period=5m
            - --cgroup-path=/sys/fs/cgroup
            - --nri-socket=/var/run/nri/nri.sock
            - --cluster-dns-file=/etc/resolv.conf
            - --virtual-ip-range=198.18.0.0/16,2001:2::/48
            - --virtual-ip-retention=24h
            - --audit-log=-
            - --health-probe-bind-address=:9641
            - --metrics-bind-address=:9640
          env:
            - name: NODE_NAME
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            # A variable, so that clean-node and kloakctl find the directory too.
            - name: KLOAK_PIN_DIR
              value: /sys/fs/bpf/kloak
          ports:
            - {name: metrics, containerPort: 9640}
            - {name: health, containerPort: 9641}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 100m
              memory: 128Mi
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
            seLinuxOptions: {type: spc_t}
          volumeMounts:
            - {name: bpffs, mountPath: /sys/fs/bpf}
            - {name: token, mountPath: /var/run/kloak, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: nri, mountPath: /var/run/nri, readOnly: true}
      volumes:
        - name: bpffs
          hostPath: {path: /sys/fs/bpf, type: Directory}
        # It shows the controller which node asks.
        - name: token
          projected:
            sources: [{serviceAccountToken: {path: token, audience: kloak-feed, expirationSeconds: 3600}}]
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        # The directory, since a runtime that restarts makes a new socket.
        - name: nri
          hostPath: {path: /var/run/nri, type: DirectoryOrCreate}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kloak-controller
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kloak
      app.kubernetes.io/component: controller
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kloak
        app.kubernetes.io/component: controller
        getkloak.io/enabled: "false"
    spec:
      serviceAccountName: kloak-controller
      enableServiceLinks: false
      priorityClassName: system-cluster-critical
      nodeSelector:
        kubernetes.io/os: linux
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: kloak
              app.kubernetes.io/component: controller
      containers:
        - name: controller
          image: "kloak:0.1.0"
          imagePullPolicy: IfNotPresent
          command: [/kloakd]
          args:
            - controller
            - --log-level=info
            - --log-format=json
            - "--default-in=auth"
            - "--default-hosts="
            - --resync-period=5m
            - --certificate-lifetime=8760h
            - --webhook-bind-address=:9443
            - --health-probe-bind-address=:8081
            - --metrics-bind-address=:8080
          env:
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: webhook, containerPort: 9443}
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 64Mi
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
            seccompProfile: {type: RuntimeDefault}
---
# The API server itself decides which pods are enabled. So the first two fail closed for those
# pods, and none is ever called for others.
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: kloak
  annotations:
    # Or AKS rewrites each namespaceSelector, and the next server-side apply conflicts with it.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: enabled-pods.getkloak.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: kloak-webhook, namespace: "kloak-system", port: 443}
    timeoutSeconds: 10
    failurePolicy: Fail
    # Another webhook may add a container after this one has run.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers], scope: Namespaced}
    matchConditions:
      - name: pod-opts-in
        expression: >-
          object.metadata.?labels[?'getkloak.io/enabled'].orValue('false').trim().lowerAscii() != 'false' ||
          object.metadata.?annotations[?'getkloak.io/enabled'].orValue('false').trim().lowerAscii() != 'false'
      
  - name: enabled-namespaces.getkloak.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: kloak-webhook, namespace: "kloak-system", port: 443}
    timeoutSeconds: 10
    failurePolicy: Fail
    # Another webhook may add a container after this one has run.
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods], scope: Namespaced}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: getkloak.io/enabled, operator: Exists}
        - {key: getkloak.io/enabled, operator: NotIn, values: ["false", "False", "FALSE"]}
    matchConditions:
      - name: pod-leaves-it-to-its-namespace
        expression: >-
          !object.metadata.?labels[?'getkloak.io/enabled'].hasValue() &&
          !object.metadata.?annotations[?'getkloak.io/enabled'].hasValue()
      
  - name: reapplied-pods.getkloak.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: kloak-webhook, namespace: "kloak-system", port: 443}
    timeoutSeconds: 3
    # Without it, the API server refuses to undo what a pod was created with.
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods], scope: Namespaced}
    matchConditions:
      - name: pod-opts-in
        expression: >-
          oldObject.metadata.?labels[?'getkloak.io/enabled'].orValue('false').trim().lowerAscii() != 'false' ||
          oldObject.metadata.?annotations[?'getkloak.io/enabled'].orValue('false').trim().lowerAscii() != 'false'
      - name: containers-or-volumes-differ
        expression: >-
          object.spec.containers != oldObject.spec.containers ||
          object.spec.?initContainers.orValue([]) != oldObject.spec.?initContainers.orValue([]) ||
          object.spec.?volumes.orValue([]) != oldObject.spec.?volumes.orValue([])
  - name: reapplied-in-namespaces.getkloak.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: kloak-webhook, namespace: "kloak-system", port: 443}
    timeoutSeconds: 3
    # Without it, the API server refuses to undo what a pod was created with.
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - {key: getkloak.io/enabled, operator: Exists}
        - {key: getkloak.io/enabled, operator: NotIn, values: ["false", "False", "FALSE"]}
    matchConditions:
      - name: pod-leaves-it-to-its-namespace
        expression: >-
          !oldObject.metadata.?labels[?'getkloak.io/enabled'].hasValue() &&
          !oldObject.metadata.?annotations[?'getkloak.io/enabled'].hasValue()
      - name: containers-or-volumes-differ
        expression: >-
          object.spec.containers != oldObject.spec.containers ||
          object.spec.?initContainers.orValue([]) != oldObject.spec.?initContainers.orValue([]) ||
          object.spec.?volumes.orValue([]) != oldObject.spec.?volumes.orValue([])
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: kloak
  annotations:
    # Or AKS rewrites each namespaceSelector, and the next server-side apply conflicts with it.
    admissions.enforcer/disabled: "true"
webhooks:
  - name: annotations.getkloak.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: kloak-webhook, namespace: "kloak-system", port: 443}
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
          !(key in ['getkloak.io/managed', 'getkloak.io/owner', 'getkloak.io/placeholders', 'getkloak.io/credentials', 'getkloak.io/last-policy']) &&
          !(key == 'getkloak.io/enabled' && m[key] == 'false'))) ||
          request.kind.kind == 'Secret' && oldObject != null &&
          [oldObject.metadata.?labels.orValue({}), oldObject.metadata.?annotations.orValue({})].exists(m, m.exists(key,
          key.lowerAscii().matches('^(getkloak[.][a-z]+|kloak[.]io|getcloak[.]io)/') &&
          !(key in ['getkloak.io/managed', 'getkloak.io/owner', 'getkloak.io/placeholders', 'getkloak.io/credentials', 'getkloak.io/last-policy']) &&
          !(key == 'getkloak.io/enabled' && m[key] == 'false')))
  - name: pods-with-secrets.getkloak.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: kloak-webhook, namespace: "kloak-system", port: 443}
    timeoutSeconds: 2
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods]}
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [pods/ephemeralcontainers]}
    matchConditions:
      - name: does-not-choose
        expression: >-
          !object.?metadata.?labels[?'getkloak.io/enabled'].hasValue() &&
          !object.?metadata.?annotations[?'getkloak.io/enabled'].hasValue()
      - name: refers-to-a-secret
        expression: >-
          (object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])).exists(c,
          c.?env.orValue([]).exists(e, e.?valueFrom.?secretKeyRef.?name.orValue('') != '') ||
          c.?envFrom.orValue([]).exists(e, e.?secretRef.?name.orValue('') != '')) ||
          object.spec.?volumes.orValue([]).exists(v, v.?secret.?secretName.orValue('') != '' ||
          v.?projected.?sources.orValue([]).exists(s, s.?secret.?name.orValue('') != ''))
      
  - name: workloads-with-secrets.getkloak.io
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {name: kloak-webhook, namespace: "kloak-system", port: 443}
    timeoutSeconds: 2
    failurePolicy: Ignore
    rules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [replicationcontrollers]}
      - {apiGroups: [apps], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [deployments, statefulsets, daemonsets, replicasets]}
      - {apiGroups: [batch], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [jobs, cronjobs]}
    matchConditions:
      - name: written-by-a-user
        expression: "!has(object.metadata.ownerReferences)"
      - name: does-not-choose
        expression: >-
          !(has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).template.?metadata.?labels[?'getkloak.io/enabled'].hasValue() &&
          !(has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).template.?metadata.?annotations[?'getkloak.io/enabled'].hasValue()
      - name: refers-to-a-secret
        expression: >-
          ((has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).template.spec.containers + (has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).template.spec.?initContainers.orValue([]) + (has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).template.spec.?ephemeralContainers.orValue([])).exists(c,
          c.?env.orValue([]).exists(e, e.?valueFrom.?secretKeyRef.?name.orValue('') != '') ||
          c.?envFrom.orValue([]).exists(e, e.?secretRef.?name.orValue('') != '')) ||
          (has(object.spec.jobTemplate) ? object.spec.jobTemplate.spec : object.spec).template.spec.?volumes.orValue([]).exists(v, v.?secret.?secretName.orValue('') != '' ||
          v.?projected.?sources.orValue([]).exists(s, s.?secret.?name.orValue('') != ''))
      
---
# The controller fills in this Lease. It is here so that it goes with the release.
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: kloak-controller
  namespace: kloak-system
  labels:
    app.kubernetes.io/name: kloak
    app.kubernetes.io/component: controller
---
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
      expression: request.userInfo.username == 'system:serviceaccount:kloak-system:kloak-controller'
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
        o.metadata.name == 'kloak-webhook' && request.namespace == 'kloak-system' ||
        o.metadata.name.endsWith('-kloak') && (o.metadata.?labels[?'getkloak.io/managed'].orValue('') == 'true' ||
        o.metadata.?ownerReferences.orValue([]).exists(owner, owner.kind == 'Secret' && owner.name + '-kloak' == o.metadata.name))))
    - message: Kloak's controller makes no Lease but its own.
      expression: request.kind.kind != 'Lease' || object.metadata.name == 'kloak-controller'
    - message: Kloak's controller changes only the certificates and the paths of its webhooks.
      expression: >-
        !request.kind.kind.endsWith('WebhookConfiguration') || variables.webhooks[0] == variables.webhooks[1]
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
    
  validations:
    - expression: >-
        !((object.spec.containers + object.spec.?initContainers.orValue([]) + object.spec.?ephemeralContainers.orValue([])).exists(c,
        c.?env.orValue([]).exists(e, e.?valueFrom.?secretKeyRef.?name.orValue('') + '-kloak' == params.metadata.name) ||
        c.?envFrom.orValue([]).exists(e, e.?secretRef.?name.orValue('') + '-kloak' == params.metadata.name)) ||
        object.spec.?volumes.orValue([]).exists(v, v.?secret.?secretName.orValue('') + '-kloak' == params.metadata.name ||
        v.?projected.?sources.orValue([]).exists(s, s.?secret.?name.orValue('') + '-kloak' == params.metadata.name)))
      messageExpression: >-
        'this pod refers to the protected Secret ' + params.metadata.name.substring(0, params.metadata.name.size() - 6) +
        ': give the pod, or its pod template, the annotation getkloak.io/enabled: "true" to get placeholders, or "false" to get the real values'
      reason: Forbidden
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
      expression: request.userInfo.username == 'system:serviceaccount:kloak-system:kloak-agent'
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
  name: kloak-controller
spec:
  policyName: kloak-controller
  validationActions: [Deny]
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
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: kloak-agent
spec:
  policyName: kloak-agent
  validationActions: [Deny]
