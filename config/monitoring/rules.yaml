# The rules aggregate "without", so they also work where many clusters' series meet.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: anyvip
  namespace: anyvip-system
spec:
  groups:
    - name: anyvip
      rules:
        - alert: AnyvipNoHealthyNode
          # A node that is left out of Services or networks knows no address. That matters if all are.
          expr: |
            (
              group without (instance, state, reason) (anyvip_vip_state{address!=""})
              or ignoring (address) group without (instance, state, reason) (anyvip_vip_state{address=""})
            )
            unless group without (instance, state, reason) (anyvip_vip_state{state=~"Announced|LastResort", reason!~"NotRouted|ClientsBlocked"})
            unless group without (instance, state, reason) (anyvip_vip_state{reason="Suspended"})
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: 'No node announces {{ with $labels.address }}{{ . }} of {{ end }}VIPAdvertisement {{ $labels.advertisement }}.'
            runbook_url: docs/monitoring.md#anyvipnohealthynode
        - alert: AnyvipOnlyLastResort
          # A node that hears no sibling steps out briefly, which must not reset the alert.
          expr: |
            group without (instance, state, reason) (max_over_time(anyvip_vip_state{state="LastResort"}[45s]))
            unless group without (instance, state, reason) (anyvip_vip_state{state="Announced", reason!~"NotRouted|ClientsBlocked"})
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: 'Only nodes that fail their checks announce {{ $labels.address }} of VIPAdvertisement {{ $labels.advertisement }}.'
            runbook_url: docs/monitoring.md#anyviponlylastresort
        - alert: AnyvipHealthyButUnreachable
          expr: |
            group without (advertisement, address, state) (anyvip_vip_state{reason=~"NotRouted|NotListening|ClientsBlocked"})
            or group without (kind, name) (anyvip_problem{reason=~"NotRouted|AddressKept"})
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'The checks pass on {{ $labels.instance }}, but clients cannot reach a VIP there: {{ $labels.reason }}.'
            runbook_url: docs/monitoring.md#anyviphealthybutunreachable
        - alert: AnyvipServiceNotAnnounced
          # The reason is left out, since a change of it must not reset the alert.
          expr: max without (instance, pod, reason) (anyvip_service_announcing_nodes{reason!="Suspended"}) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: 'No node announces Service {{ $labels.service_namespace }}/{{ $labels.service_name }}.'
            runbook_url: docs/monitoring.md#anyvipservicenotannounced
        - alert: AnyvipUplinkLost
          expr: max without (reason) (anyvip_session_up{reason!="DuplicatePeer"}) == 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.instance }} has no session with BGPPeer {{ $labels.peer }}.'
            runbook_url: docs/monitoring.md#anyvipuplinklost
        - alert: AnyvipVIPFlapping
          expr: max without (state) (increase(anyvip_vip_transitions_total{state="Announced"}[30m])) > 4
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.instance }} keeps withdrawing and announcing VIPAdvertisement {{ $labels.advertisement }}.'
            runbook_url: docs/monitoring.md#anyvipvipflapping
        - alert: AnyvipSessionFlapping
          expr: increase(anyvip_session_drops_total[30m]) > 4
          labels: {severity: warning}
          annotations:
            summary: '{{ $labels.instance }} keeps losing its session with BGPPeer {{ $labels.peer }}.'
            runbook_url: docs/monitoring.md#anyvipsessionflapping
        - alert: AnyvipStaleConfig
          expr: count without (instance) (anyvip_problem{reason=~"InvalidConfig|InvalidObject|RolledBack|EditHeld|SecretDeleted|FilesOutdated|NodeRenamed|APIUnreachable|StateError"})
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: '{{ $value }} nodes run, or would boot with, an outdated configuration: {{ $labels.reason }}{{ with $labels.name }} for {{ $labels.kind }} {{ . }}{{ end }}.'
            runbook_url: docs/monitoring.md#anyvipstaleconfig
        - alert: AnyvipPoolNearlyFull
          expr: max without (instance, pod) (anyvip_pool_addresses_used / anyvip_pool_addresses) >= 0.9
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: 'AddressPool {{ $labels.pool }} has given out {{ $value | humanizePercentage }} of its {{ $labels.family }} addresses.'
            runbook_url: docs/monitoring.md#anyvippoolnearlyfull
        - alert: AnyvipAgentUnreachable
          expr: up{job="anyvip-agent"} == 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: 'The agent on {{ $labels.instance }} cannot be scraped, so the other alerts do not see it.'
            runbook_url: docs/monitoring.md#anyvipagentunreachable
