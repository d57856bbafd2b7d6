# For a scrape job named turnkeeper that has each replica as a target.
groups:
  - name: turnkeeper
    rules:
      - alert: TurnkeeperDown
        expr: absent(turnkeeper_ready == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica can accept messages.
          runbook_url: docs/runbook.md#a-gateway-is-down

      - alert: TurnkeeperReplicaDown
        expr: up{job="turnkeeper"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."
          runbook_url: docs/runbook.md#a-gateway-is-down

      - alert: TurnkeeperStoreDown
        expr: turnkeeper_store_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot use its store. /health has the cause."
          runbook_url: docs/runbook.md#the-store-is-full-or-lost

      - alert: TurnkeeperStoreAtRisk
        expr: max by (job) (turnkeeper_store_at_risk) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The store's settings can lose messages. /health says which.
          runbook_url: docs/runbook.md#the-store-is-full-or-lost

      # A replica on standby reports 1, so one that reports 0 is enough.
      - alert: TurnkeeperAdapterDown
        expr: min by (job, adapter) (turnkeeper_adapter_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.adapter }} cannot receive or send. /health has the cause."
          runbook_url: docs/runbook.md#the-platform-is-down

      - alert: TurnkeeperAgentDown
        expr: min by (job, agent) (turnkeeper_agent_up) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Turns fail or wait at the agent {{ $labels.agent }}. /health has the cause."
          runbook_url: docs/runbook.md#the-agent-is-down

      - alert: TurnkeeperWritesLost
        expr: max by (job) (turnkeeper_problems{kind="lost"}) > 0
        labels: {severity: critical}
        annotations:
          summary: The store lost messages that it had confirmed. /health has the fix.
          runbook_url: docs/runbook.md#the-store-is-full-or-lost

      - alert: TurnkeeperMessagesStuck
        expr: max by (job, kind) (turnkeeper_problems{kind=~"stuck|stranded|store"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Messages are held up ({{ $labels.kind }}). /health has the cause and the fix."
          runbook_url: docs/runbook.md#a-turn-is-stuck

      - alert: TurnkeeperConfigNotApplied
        expr: turnkeeper_problems{kind="config"} > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not run what its config says. /health says why."
          runbook_url: docs/configuration.md#reload

      # Recovery happens before a new process is first scraped, where increase() cannot see it.
      # So these two take a young process's whole count.
      - alert: TurnkeeperMessagesUnanswered
        expr: |
          sum by (job, adapter, outcome) (
            turnkeeper_outcomes_total{outcome=~"failed|parked|undeliverable"} > 0
              and on (job, instance) time() - turnkeeper_start_time_seconds < 900
            or increase(turnkeeper_outcomes_total{outcome=~"failed|parked|undeliverable"}[15m])
          ) > 0
        labels: {severity: warning}
        annotations:
          summary: "Messages on {{ $labels.adapter }} ended as {{ $labels.outcome }}."
          runbook_url: docs/runbook.md#the-agent-is-down

      - alert: TurnkeeperTurnsCutByCrash
        expr: |
          sum by (job, cause) (
            turnkeeper_recoveries_total{cause=~"crash|agent_died"} > 0
              and on (job, instance) time() - turnkeeper_start_time_seconds < 900
            or increase(turnkeeper_recoveries_total{cause=~"crash|agent_died"}[15m])
          ) > 0
        labels: {severity: info}
        annotations:
          summary: "Turns were recovered after {{ $labels.cause }}."
          runbook_url: docs/runbook.md#a-gateway-is-down

      - alert: TurnkeeperRestarting
        expr: changes(turnkeeper_start_time_seconds[15m]) >= 3
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps restarting."
          runbook_url: docs/runbook.md#a-gateway-is-down

      # Every replica reports the turns of the whole namespace: max, never sum.
      - alert: TurnkeeperTurnStuck
        expr: max by (job) (turnkeeper_oldest_open_turn_seconds) > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A turn has been in flight for over half an hour.
          runbook_url: docs/runbook.md#a-turn-is-stuck

      - alert: TurnkeeperBacklog
        expr: max by (job) (turnkeeper_turns{state="queued"}) > 100
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 100 messages are waiting for their turn.
          runbook_url: docs/runbook.md#a-turn-is-stuck

      - alert: TurnkeeperEventLoopSlow
        expr: histogram_quantile(0.99, rate(turnkeeper_event_loop_lag_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is short of CPU, or a python agent blocks its loop."
          runbook_url: docs/runbook.md#a-turn-is-stuck
