# No alert fires in a healthy cluster, and each fires for its fault.
rule_files: [../../../../kube/chart/monitoring/alerts.yaml]
tests:
  - name: healthy
    interval: 1m
    input_series:
      - {series: 'kloak_controller_leader{pod="a"}', values: 1x120}
      - {series: 'kloak_controller_leader{pod="b"}', values: 0x120}
      - {series: 'kloak_webhook_requests_total{result="error"}', values: 0 1x119}
      - {series: 'kloak_webhook_certificate_expiry_timestamp_seconds{pod="a"}', values: 9000000x120}
      - {series: 'kloak_webhook_certificate_expiry_timestamp_seconds{pod="b"}', values: 0x120}
      - {series: 'kloak_controller_secrets{state="protected"}', values: 5x120}
      - {series: 'kloak_controller_secrets{state="refused"}', values: 0x120}
      - {series: 'kloak_controller_pods{state="exposed"}', values: 1x30 0x90}
      - {series: 'kloak_controller_pods{state="protected"}', values: 9x120}
      - {series: 'kloak_controller_pods{state="waiting"}', values: 0x10 3x5 0x104}
      - {series: 'kloak_controller_pods{state="unserved"}', values: 0x10 1x5 0x104}
      - {series: 'kloak_agent_pods_not_swapped', values: 0x10 1x2 0x107}
      - {series: 'kloak_agent_pods_ended_not_swapped_total', values: 4x60 0x59}
      - {series: 'up{job="kloak-system/kloak", container="agent"}', values: 1x120}
      - {series: 'up{job="another", container="agent"}', values: 0x120}
      - {series: 'kloak_agent_syncs_total{result="error"}', values: 0+1x120}
      - {series: 'kloak_agent_syncs_total{result="ok"}', values: 0+1x120}
      - {series: 'kloak_agent_nri_connected', values: 1x120}
      - {series: 'kloak_agent_node_not_served', values: 1x5 0x115}
      - {series: 'kloak_map_entries{map="evicting"}', values: 100x120}
      - {series: 'kloak_map_capacity{map="evicting"}', values: 100x120}
      - {series: 'kloak_datapath_events_total{reason="swapped"}', values: 0+100x120}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[2h])', eval_time: 2h, exp_samples: []}
  - name: faulty
    interval: 1m
    input_series:
      - {series: 'kloak_controller_leader', values: 0x120}
      - {series: 'kloak_webhook_requests_total{result="error"}', values: 0+1x120}
      - {series: 'kloak_webhook_certificate_expiry_timestamp_seconds', values: 80000x120}
      - {series: 'kloak_controller_secrets{state="refused"}', values: 1x120}
      - {series: 'kloak_controller_pods{state="exposed"}', values: 1x120}
      - {series: 'kloak_controller_pods{state="waiting"}', values: 1x120}
      - {series: 'kloak_controller_pods{state="unserved"}', values: 1x120}
      - {series: 'kloak_agent_pods_not_swapped', values: 1x120}
      - {series: 'kloak_agent_pods_ended_not_swapped_total', values: 0x100 1x19}
      - {series: 'up{job="kloak-system/kloak", container="agent"}', values: 0x120}
      - {series: 'kloak_agent_syncs_total{result="error"}', values: 0+1x120}
      - {series: 'kloak_agent_nri_connected', values: 0x120}
      - {series: 'kloak_agent_node_not_served', values: 1x120}
      - {series: 'kloak_map_entries{map="pods"}', values: 90x120}
      - {series: 'kloak_map_capacity{map="pods"}', values: 100x120}
      - {series: 'kloak_datapath_events_total{reason="no_key"}', values: 0+1x120}
      - {series: 'kloak_datapath_events_total{reason="wrong_host"}', values: 0+1x120}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 2h
        exp_samples:
          - {labels: '{alertname="KloakControllerDown"}', value: 1}
          - {labels: '{alertname="KloakWebhookErrors"}', value: 1}
          - {labels: '{alertname="KloakCertificateExpiring"}', value: 1}
          - {labels: '{alertname="KloakSecretRefused"}', value: 1}
          - {labels: '{alertname="KloakPodHoldsRealValue"}', value: 1}
          - {labels: '{alertname="KloakPodWaitsAtGate"}', value: 1}
          - {labels: '{alertname="KloakPodNotServed"}', value: 1}
          - {labels: '{alertname="KloakPodSendsPlaceholders"}', value: 1}
          - {labels: '{alertname="KloakPodEndedUnswapped"}', value: 1}
          - {labels: '{alertname="KloakAgentDown"}', value: 1}
          - {labels: '{alertname="KloakNodeNotServed"}', value: 1}
          - {labels: '{alertname="KloakAgentSyncFailing"}', value: 1}
          - {labels: '{alertname="KloakNRIDisconnected"}', value: 1}
          - {labels: '{alertname="KloakMapAlmostFull"}', value: 1}
          - {labels: '{alertname="KloakSwapsFailing"}', value: 1}
          - {labels: '{alertname="KloakPlaceholderSentElsewhere"}', value: 1}
