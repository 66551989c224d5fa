groups:
  - name: kloak
    rules:
      - alert: KloakControllerDown
        expr: absent(kloak_controller_leader == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Kloak's controller is writing shadows.
          description: Enabled pods cannot be created while no replica runs, and rotations wait. Read the controller's logs.
      - alert: KloakWebhookErrors
        expr: sum(increase(kloak_webhook_requests_total{result="error"}[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Kloak's webhook refuses pods because it cannot read from the API server.
          description: The controller's logs have the API server's answer.
      - alert: KloakCertificateExpiring
        expr: (kloak_webhook_certificate_expiry_timestamp_seconds > 0) - time() < 86400
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: The certificate of Kloak's webhooks expires within a day and has not been renewed.
          description: Enabled pods cannot be created after that. The logs of {{ $labels.pod }} say why renewal fails.
      - alert: KloakSecretRefused
        expr: sum(kloak_controller_secrets{state="refused"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Kloak cannot serve an enabled Secret.
          description: A Warning event on the Secret gives the fix.
      - alert: KloakPodHoldsRealValue
        expr: sum(kloak_controller_pods{state="exposed"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A pod gets the real values of a protected Secret.
          description: Find it with `kubectl get events -A --field-selector reason=HoldsRealValue`.
      - alert: KloakPodWaitsAtGate
        expr: sum(kloak_controller_pods{state="waiting"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A pod cannot start, since no agent of Kloak serves it.
          description: Find it with `kubectl get events -A --field-selector reason=WaitingForAgent`. Its other events say why.
      - alert: KloakPodNotServed
        expr: sum(kloak_controller_pods{state="unserved"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A pod holds placeholders that are never swapped, since it or its Secret is not enabled.
          description: Find it by its event PodNotEnabled or SecretNotEnabled.
      - alert: KloakPodSendsPlaceholders
        expr: kloak_agent_pods_not_swapped > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A pod on {{ $labels.node }} sends a placeholder in a value's place.
          description: Find it, the cause and the fix with `kubectl get events -A --field-selector reason=NotSwapped`.
      - alert: KloakPodEndedUnswapped
        # A Job may be gone before the next scrape.
        expr: increase(kloak_agent_pods_ended_not_swapped_total[30m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A pod on {{ $labels.node }} was still sending a placeholder in a value's place when it ended.
          description: Find it, the cause and the fix with `kubectl get events -A --field-selector reason=NotSwapped`.
      - alert: KloakAgentDown
        expr: up{job=~".*kloak.*", container="agent"} == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Kloak's agent on {{ $labels.node }} does not answer.
          description: Running pods go on working. New enabled pods there wait, and rotations do not arrive.
      - alert: KloakNodeNotServed
        expr: kloak_agent_node_not_served == 1
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Kloak's agent cannot serve {{ $labels.node }}.
          description: New enabled pods there wait. The node's event NodeNotServed gives the cause and the fix.
      - alert: KloakAgentCutOff
        expr: kloak_agent_controller_connected == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Kloak's agent on {{ $labels.node }} cannot reach the controller.
          description: Rotations and revocations do not arrive there, and new enabled pods wait. The logs of {{ $labels.pod }} say why.
      - alert: KloakAgentSyncFailing
        expr: >-
          sum without (result) (increase(kloak_agent_syncs_total{result="error"}[10m])) > 0
          unless sum without (result) (increase(kloak_agent_syncs_total{result="ok"}[10m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Kloak's agent on {{ $labels.node }} cannot bring the node up to date.
          description: Read the logs of {{ $labels.pod }}.
      - alert: KloakNRIDisconnected
        expr: kloak_agent_nri_connected == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Kloak's agent on {{ $labels.node }} is not connected to the container runtime.
          description: Enabled pods there start more slowly. Check that the runtime has NRI on.
      - alert: KloakMapAlmostFull
        # Maps that evict their oldest entries are full in normal use, and are left out.
        expr: kloak_map_entries{map=~"pods|secrets|values|bindings|name_rules|pod_rules|connections"} / kloak_map_capacity > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Kloak's map {{ $labels.map }} on {{ $labels.node }} is over 80% full.
          description: What does not fit gets no swaps. Run `kloakctl status` there, and move pods to other nodes.
      - alert: KloakSwapsFailing
        expr: >-
          increase(kloak_datapath_events_total{reason=~"no_key|unsupported_cipher|hpack_no_fit|connections_full|pages_full|keys_full|names_full|unsafe_cut|crowded_record"}[10m]) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Requests on {{ $labels.node }} keep leaving unswapped ({{ $labels.reason }}).
          description: The pod has an event with the fix. `kloakctl explain POD` says more.
      - alert: KloakPlaceholderSentElsewhere
        expr: increase(kloak_datapath_events_total{reason=~"wrong_host|wrong_host_header|echo_request"}[10m]) > 0
        labels: {severity: info}
        annotations:
          summary: A pod on {{ $labels.node }} used a placeholder against its policy ({{ $labels.reason }}).
          description: The value was not sent. Either a host is missing from the Secret, or the pod is misbehaving.
