# For "promtool test rules". Each alert has a case in which it fires, beside one in which it must not.
rule_files: [rules.yaml]
evaluation_interval: 15s
tests:
  - name: VIPs
    interval: 15s
    input_series:
      - {series: 'anyvip_vip_state{cluster="a", instance="n1", advertisement="api", address="10.200.0.1", state="Withdrawn", reason="BackendRefused"}', values: 1x20}
      - {series: 'anyvip_vip_state{cluster="a", instance="n2", advertisement="api", address="10.200.0.1", state="Withdrawn", reason="NotSelected"}', values: 1x20}
      # One node is enough, and its cluster does not hide the other's fault.
      - {series: 'anyvip_vip_state{cluster="b", instance="n1", advertisement="api", address="10.200.0.1", state="Announced"}', values: 1x20}
      - {series: 'anyvip_vip_state{cluster="b", instance="n2", advertisement="api", address="10.200.0.1", state="LastResort", reason="BackendNotReady"}', values: 1x20}
      - {series: 'anyvip_vip_state{instance="n1", advertisement="off", address="10.200.0.2", state="Withdrawn", reason="Suspended"}', values: 1x20}
      - {series: 'anyvip_vip_state{instance="n2", advertisement="off", address="10.200.0.2", state="Withdrawn", reason="NotSelected"}', values: 1x20}
      # Services, with some nodes left out and with all.
      - {series: 'anyvip_vip_state{instance="n1", advertisement="some", state="Withdrawn", reason="NodeExcluded"}', values: 1x20}
      - {series: 'anyvip_vip_state{instance="n2", advertisement="some", address="services/IPv4", state="Announced"}', values: 1x20}
      - {series: 'anyvip_vip_state{instance="n1", advertisement="none", state="Withdrawn", reason="NodeExcluded"}', values: 1x20}
      # A last resort that one scrape finds stepped out.
      - {series: 'anyvip_vip_state{instance="n1", advertisement="sick", address="10.200.0.3", state="LastResort", reason="BackendNotReady"}', values: 1x6 stale 1x12}
      - {series: 'anyvip_vip_state{instance="n1", advertisement="sick", address="10.200.0.3", state="Withdrawn", reason="BackendNotReady"}', values: _x7 1 stale}
    alert_rule_test:
      - {eval_time: 30s, alertname: AnyvipNoHealthyNode}
      - eval_time: 2m
        alertname: AnyvipNoHealthyNode
        exp_alerts:
          - exp_labels: {severity: critical, cluster: a, advertisement: api, address: 10.200.0.1}
            exp_annotations:
              summary: No node announces 10.200.0.1 of VIPAdvertisement api.
              runbook_url: docs/monitoring.md#anyvipnohealthynode
          - exp_labels: {severity: critical, advertisement: none}
            exp_annotations:
              summary: No node announces VIPAdvertisement none.
              runbook_url: docs/monitoring.md#anyvipnohealthynode
      - eval_time: 2m
        alertname: AnyvipOnlyLastResort
        exp_alerts:
          - exp_labels: {severity: critical, advertisement: sick, address: 10.200.0.3}
            exp_annotations:
              summary: Only nodes that fail their checks announce 10.200.0.3 of VIPAdvertisement sick.
              runbook_url: docs/monitoring.md#anyviponlylastresort

  - name: healthy and unreachable
    interval: 1m
    input_series:
      - {series: 'anyvip_vip_state{instance="n1", advertisement="api", address="10.200.0.1", state="Announced", reason="NotRouted"}', values: 1x10}
      - {series: 'anyvip_vip_state{instance="n2", advertisement="new", address="10.200.0.2", state="Announced", reason="RouteUntested"}', values: 1x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: AnyvipHealthyButUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, reason: NotRouted}
            exp_annotations:
              summary: 'The checks pass on n1, but clients cannot reach a VIP there: NotRouted.'
              runbook_url: docs/monitoring.md#anyviphealthybutunreachable
      - eval_time: 2m
        alertname: AnyvipNoHealthyNode
        exp_alerts:
          - exp_labels: {severity: critical, advertisement: api, address: 10.200.0.1}
            exp_annotations:
              summary: No node announces 10.200.0.1 of VIPAdvertisement api.
              runbook_url: docs/monitoring.md#anyvipnohealthynode

  - name: nodes
    interval: 1m
    input_series:
      # The reason changes while the session stays down.
      - {series: 'anyvip_session_up{instance="n1", peer="a", reason="HoldTimeExpired"}', values: 0x17 stale}
      - {series: 'anyvip_session_up{instance="n1", peer="a", reason="PeerUnreachable"}', values: _x18 0x10}
      - {series: 'anyvip_session_up{instance="n1", peer="b"}', values: 1x30}
      - {series: 'anyvip_session_up{instance="n1", peer="gateway", reason="DuplicatePeer"}', values: 0x30}
      - {series: 'anyvip_session_drops_total{instance="n1", peer="a"}', values: 0+1x30}
      - {series: 'anyvip_session_drops_total{instance="n1", peer="b"}', values: 0x10 2x20}
      - {series: 'anyvip_vip_transitions_total{instance="n1", advertisement="api", state="Announced"}', values: 0+1x30}
      - {series: 'anyvip_vip_transitions_total{instance="n2", advertisement="api", state="Announced"}', values: 1x10 3x20}
      - {series: 'anyvip_problem{instance="n1", reason="RolledBack", kind="BGPPeer", name="a"}', values: 1x30}
      - {series: 'anyvip_problem{instance="n2", reason="RolledBack", kind="BGPPeer", name="a"}', values: 1x30}
      - {series: 'anyvip_problem{instance="n1", reason="APIUnreachable"}', values: _x17 1x5}
      - {series: 'up{job="anyvip-agent", instance="n1"}', values: 1x30}
      - {series: 'up{job="anyvip-agent", instance="n3"}', values: 0x30}
      - {series: 'up{job="kubelet", instance="n3"}', values: 0x30}
      - {series: 'anyvip_pool_addresses{instance="m", pool="public", family="IPv4"}', values: 16x30}
      - {series: 'anyvip_pool_addresses_used{instance="m", pool="public", family="IPv4"}', values: 15x30}
      - {series: 'anyvip_pool_addresses{instance="m", pool="public", family="IPv6"}', values: 256x30}
      - {series: 'anyvip_pool_addresses_used{instance="m", pool="public", family="IPv6"}', values: 15x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: AnyvipUplinkLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, peer: a}
            exp_annotations:
              summary: n1 has no session with BGPPeer a.
              runbook_url: docs/monitoring.md#anyvipuplinklost
      - eval_time: 20m
        alertname: AnyvipSessionFlapping
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, peer: a}
            exp_annotations:
              summary: n1 keeps losing its session with BGPPeer a.
              runbook_url: docs/monitoring.md#anyvipsessionflapping
      - eval_time: 20m
        alertname: AnyvipVIPFlapping
        exp_alerts:
          - exp_labels: {severity: warning, instance: n1, advertisement: api}
            exp_annotations:
              summary: n1 keeps withdrawing and announcing VIPAdvertisement api.
              runbook_url: docs/monitoring.md#anyvipvipflapping
      - eval_time: 20m
        alertname: AnyvipStaleConfig
        exp_alerts:
          - exp_labels: {severity: warning, reason: RolledBack, kind: BGPPeer, name: a}
            exp_annotations:
              summary: "2 nodes run, or would boot with, an outdated configuration: RolledBack for BGPPeer a."
              runbook_url: docs/monitoring.md#anyvipstaleconfig
      - eval_time: 20m
        alertname: AnyvipPoolNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, pool: public, family: IPv4}
            exp_annotations:
              summary: AddressPool public has given out 93.75% of its IPv4 addresses.
              runbook_url: docs/monitoring.md#anyvippoolnearlyfull
      - eval_time: 20m
        alertname: AnyvipAgentUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, job: anyvip-agent, instance: n3}
            exp_annotations:
              summary: The agent on n3 cannot be scraped, so the other alerts do not see it.
              runbook_url: docs/monitoring.md#anyvipagentunreachable

  - name: a Service that no node announces
    interval: 1m
    input_series:
      - {series: 'anyvip_service_announcing_nodes{service_namespace="shop",service_name="web",reason="NoEndpoints"}', values: 0x3 stale}
      - {series: 'anyvip_service_announcing_nodes{service_namespace="shop",service_name="web",reason="NoSession"}', values: _x4 0x9}
      - {series: 'anyvip_service_announcing_nodes{service_namespace="shop",service_name="db",reason="Announced"}', values: 3x9}
      - {series: 'anyvip_service_announcing_nodes{service_namespace="shop",service_name="off",reason="Suspended"}', values: 0x9}
    alert_rule_test:
      - {eval_time: 4m, alertname: AnyvipServiceNotAnnounced}
      - eval_time: 6m
        alertname: AnyvipServiceNotAnnounced
        exp_alerts:
          - exp_labels: {severity: warning, service_namespace: shop, service_name: web}
            exp_annotations:
              summary: No node announces Service shop/web.
              runbook_url: docs/monitoring.md#anyvipservicenotannounced
