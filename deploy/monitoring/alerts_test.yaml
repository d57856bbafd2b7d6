# promtool test rules alerts_test.yaml. Samples are a minute apart.
rule_files: [alerts.yaml]

tests:
  - name: one ready replica is enough
    interval: 1m
    input_series:
      - series: turnkeeper_ready{job="turnkeeper",instance="a"}
        values: 0x20
      - series: turnkeeper_ready{job="turnkeeper",instance="b"}
        values: 1x9 stale
      - series: up{job="turnkeeper",instance="a"}
        values: 1x20
      - series: up{job="turnkeeper",instance="b"}
        values: 1x9 0x10
    alert_rule_test:
      - {alertname: TurnkeeperDown, eval_time: 9m}
      - alertname: TurnkeeperDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica can accept messages.
              runbook_url: docs/runbook.md#a-gateway-is-down
      - {alertname: TurnkeeperReplicaDown, eval_time: 13m}
      - alertname: TurnkeeperReplicaDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper, instance: b}
            exp_annotations:
              summary: b cannot be scraped.
              runbook_url: docs/runbook.md#a-gateway-is-down

  - name: a blip of the store is no outage
    interval: 1m
    input_series:
      - series: turnkeeper_store_up{job="turnkeeper",instance="a"}
        values: 1 0 1 1 0 0 0
    alert_rule_test:
      - {alertname: TurnkeeperStoreDown, eval_time: 1m}
      - alertname: TurnkeeperStoreDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: turnkeeper, instance: a}
            exp_annotations:
              summary: a cannot use its store. /health has the cause.
              runbook_url: docs/runbook.md#the-store-is-full-or-lost

  - name: a store that can lose messages
    interval: 1m
    input_series:
      - series: turnkeeper_store_at_risk{job="turnkeeper",instance="a"}
        values: 0x9 1x9
    alert_rule_test:
      - {alertname: TurnkeeperStoreAtRisk, eval_time: 9m}
      - alertname: TurnkeeperStoreAtRisk
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper}
            exp_annotations:
              summary: The store's settings can lose messages. /health says which.
              runbook_url: docs/runbook.md#the-store-is-full-or-lost

  - name: a replica on standby does not hide a broken adapter
    interval: 1m
    input_series:
      - series: turnkeeper_adapter_up{job="turnkeeper",instance="a",adapter="slack"}
        values: 1 0x9
      - series: turnkeeper_adapter_up{job="turnkeeper",instance="b",adapter="slack"}
        values: 1x10
    alert_rule_test:
      - {alertname: TurnkeeperAdapterDown, eval_time: 4m}
      - alertname: TurnkeeperAdapterDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: turnkeeper, adapter: slack}
            exp_annotations:
              summary: slack cannot receive or send. /health has the cause.
              runbook_url: docs/runbook.md#the-platform-is-down

  - name: an idle replica does not hide an unreachable agent
    interval: 1m
    input_series:
      - series: turnkeeper_agent_up{job="turnkeeper",instance="a",agent="coder"}
        values: 1 0x9
      - series: turnkeeper_agent_up{job="turnkeeper",instance="b",agent="coder"}
        values: 1x10
    alert_rule_test:
      - {alertname: TurnkeeperAgentDown, eval_time: 4m}
      - alertname: TurnkeeperAgentDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: turnkeeper, agent: coder}
            exp_annotations:
              summary: Turns fail or wait at the agent coder. /health has the cause.
              runbook_url: docs/runbook.md#the-agent-is-down

  - name: one failure alerts for a quarter of an hour, and refusals never do
    interval: 1m
    input_series:
      - series: turnkeeper_start_time_seconds{job="turnkeeper",instance="a"}
        values: 0x60
      - series: turnkeeper_outcomes_total{job="turnkeeper",instance="a",adapter="api",outcome="failed"}
        values: 0x29 1x30
      - series: turnkeeper_outcomes_total{job="turnkeeper",instance="a",adapter="api",outcome="refused"}
        values: 0+5x60
    alert_rule_test:
      - {alertname: TurnkeeperMessagesUnanswered, eval_time: 29m}
      - alertname: TurnkeeperMessagesUnanswered
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper, adapter: api, outcome: failed}
            exp_annotations:
              summary: Messages on api ended as failed.
              runbook_url: docs/runbook.md#the-agent-is-down
      - {alertname: TurnkeeperMessagesUnanswered, eval_time: 46m}

  - name: what happened before the first scrape is seen
    interval: 1m
    input_series:
      - series: turnkeeper_start_time_seconds{job="turnkeeper",instance="a"}
        values: 0x30
      - series: turnkeeper_outcomes_total{job="turnkeeper",instance="a",adapter="api",outcome="parked"}
        values: 1x30
      - series: turnkeeper_recoveries_total{job="turnkeeper",instance="a",cause="crash",action="park"}
        values: 1x30
      - series: turnkeeper_recoveries_total{job="turnkeeper",instance="a",cause="handover",action="replay"}
        values: 9x30
    alert_rule_test:
      - alertname: TurnkeeperMessagesUnanswered
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper, adapter: api, outcome: parked}
            exp_annotations:
              summary: Messages on api ended as parked.
              runbook_url: docs/runbook.md#the-agent-is-down
      - alertname: TurnkeeperTurnsCutByCrash
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: info, job: turnkeeper, cause: crash}
            exp_annotations:
              summary: Turns were recovered after crash.
              runbook_url: docs/runbook.md#a-gateway-is-down
      - {alertname: TurnkeeperMessagesUnanswered, eval_time: 16m}
      - {alertname: TurnkeeperTurnsCutByCrash, eval_time: 16m}

  - name: an agent dies under an old process
    interval: 1m
    input_series:
      - series: turnkeeper_start_time_seconds{job="turnkeeper",instance="a"}
        values: 0x40
      - series: turnkeeper_recoveries_total{job="turnkeeper",instance="a",cause="agent_died",action="continue"}
        values: 0x29 1x10
    alert_rule_test:
      - {alertname: TurnkeeperTurnsCutByCrash, eval_time: 29m}
      - alertname: TurnkeeperTurnsCutByCrash
        eval_time: 31m
        exp_alerts:
          - exp_labels: {severity: info, job: turnkeeper, cause: agent_died}
            exp_annotations:
              summary: Turns were recovered after agent_died.
              runbook_url: docs/runbook.md#a-gateway-is-down

  - name: the third restart alerts
    interval: 1m
    input_series:
      - series: turnkeeper_start_time_seconds{job="turnkeeper",instance="a"}
        values: 0 0 100 100 220 220 340
    alert_rule_test:
      - {alertname: TurnkeeperRestarting, eval_time: 5m}
      - alertname: TurnkeeperRestarting
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper, instance: a}
            exp_annotations:
              summary: a keeps restarting.
              runbook_url: docs/runbook.md#a-gateway-is-down

  - name: a turn that never ends
    interval: 1m
    input_series:
      - series: turnkeeper_oldest_open_turn_seconds{job="turnkeeper",instance="a"}
        values: 0+60x40
    alert_rule_test:
      - {alertname: TurnkeeperTurnStuck, eval_time: 30m}
      - alertname: TurnkeeperTurnStuck
        eval_time: 37m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper}
            exp_annotations:
              summary: A turn has been in flight for over half an hour.
              runbook_url: docs/runbook.md#a-turn-is-stuck

  - name: the queue is not counted once per replica
    interval: 1m
    input_series:
      - series: turnkeeper_turns{job="turnkeeper",instance="a",state="queued"}
        values: 60x14 150x15
      - series: turnkeeper_turns{job="turnkeeper",instance="b",state="queued"}
        values: 60x14 150x15
    alert_rule_test:
      - {alertname: TurnkeeperBacklog, eval_time: 14m}
      - alertname: TurnkeeperBacklog
        eval_time: 26m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper}
            exp_annotations:
              summary: More than 100 messages are waiting for their turn.
              runbook_url: docs/runbook.md#a-turn-is-stuck

  - name: a loop that turns slow
    interval: 1m
    input_series:
      - series: turnkeeper_event_loop_lag_seconds_bucket{job="turnkeeper",instance="a",le="0.25"}
        values: 0+200x19 3900+100x20
      - series: turnkeeper_event_loop_lag_seconds_bucket{job="turnkeeper",instance="a",le="1.0"}
        values: 0+200x40
      - series: turnkeeper_event_loop_lag_seconds_bucket{job="turnkeeper",instance="a",le="+Inf"}
        values: 0+200x40
    alert_rule_test:
      - {alertname: TurnkeeperEventLoopSlow, eval_time: 19m}
      - alertname: TurnkeeperEventLoopSlow
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper, instance: a}
            exp_annotations:
              summary: a is short of CPU, or a python agent blocks its loop.
              runbook_url: docs/runbook.md#a-turn-is-stuck

  - name: lost writes call at once, and stuck messages once they stay so
    interval: 1m
    input_series:
      - series: turnkeeper_problems{job="turnkeeper",instance="a",kind="lost"}
        values: 0 0 1x14
      - series: turnkeeper_problems{job="turnkeeper",instance="a",kind="stranded"}
        values: 0 0 1x14
      - series: turnkeeper_problems{job="turnkeeper",instance="a",kind="draining"}
        values: 1x16
    alert_rule_test:
      - {alertname: TurnkeeperWritesLost, eval_time: 1m}
      - alertname: TurnkeeperWritesLost
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, job: turnkeeper}
            exp_annotations:
              summary: The store lost messages that it had confirmed. /health has the fix.
              runbook_url: docs/runbook.md#the-store-is-full-or-lost
      - {alertname: TurnkeeperMessagesStuck, eval_time: 6m}
      - alertname: TurnkeeperMessagesStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper, kind: stranded}
            exp_annotations:
              summary: Messages are held up (stranded). /health has the cause and the fix.
              runbook_url: docs/runbook.md#a-turn-is-stuck

  - name: a reload that failed, and was left so
    interval: 1m
    input_series:
      - series: turnkeeper_problems{job="turnkeeper",instance="a",kind="config"}
        values: 1x20
    alert_rule_test:
      - {alertname: TurnkeeperConfigNotApplied, eval_time: 10m}
      - alertname: TurnkeeperConfigNotApplied
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, job: turnkeeper, instance: a, kind: config}
            exp_annotations:
              summary: a does not run what its config says. /health says why.
              runbook_url: docs/configuration.md#reload
