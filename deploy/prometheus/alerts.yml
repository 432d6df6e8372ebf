# These expect the scrape job to be named callprint.
groups:
  - name: callprint
    rules:
      - alert: CallprintDown
        expr: up{job="callprint"} == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: The node does not answer }

      - alert: CallprintNotReady
        expr: callprint_ready == 0
        for: 3m
        labels: { severity: critical }
        annotations: { summary: The node takes no calls }

      - alert: CallprintRefusingCalls
        expr: increase(callprint_refused_calls_total[5m]) > 0 and min_over_time(callprint_ready[5m]) == 1
        labels: { severity: critical }
        annotations: { summary: The node is full and has turned calls away }

      - alert: CallprintOverloaded
        expr: avg_over_time(callprint_reduced[10m]) > 0.5
        for: 5m
        labels: { severity: warning }
        annotations: { summary: Settled calls are scored less; add cores or nodes }

      - alert: CallprintWorkersDying
        expr: increase(callprint_workers_replaced[15m]) > 0
        labels: { severity: warning }
        annotations: { summary: A worker died and its calls lost their evidence }

      - alert: CallprintRedisAway
        expr: callprint_redis == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: Verdicts are not reaching Redis }

      - alert: CallprintVerdictsLost
        expr: increase(callprint_verdicts_unpublished[15m]) > 0
        labels: { severity: critical }
        annotations: { summary: Redis was away so long that verdicts were dropped }

      - alert: CallprintDatabaseAway
        expr: callprint_database == 0
        for: 1m
        labels: { severity: critical }
        annotations: { summary: Enrollments and erasures fail }

      - alert: CallprintRebuildStuck
        expr: callprint_rebuilding > 0 and changes(callprint_rebuilding[15m]) == 0
        for: 15m
        labels: { severity: warning }
        annotations: { summary: Voiceprints are not being rebuilt and their claims stay undecided }

      - alert: CallprintMostlyUndecided
        expr: |
          sum(increase(callprint_ended_calls_total{decision="undecided"}[30m]))
            > sum(increase(callprint_ended_calls_total{decision=~"accept|reject"}[30m])) + 20
        for: 10m
        labels: { severity: warning }
        annotations: { summary: Most claims end undecided; check that audio arrives }

      - alert: CallprintReplayOrDetector
        expr: sum by (alert) (increase(callprint_alerts_total{alert=~"replay|detector"}[15m])) > 0
        labels: { severity: warning }
        annotations: { summary: A call may have used a recording or a clone; find it in the history }

      - alert: CallprintNumbersFailingValidation
        expr: |
          sum(increase(callprint_number_validations_total{verstat="failed"}[30m]))
            > sum(increase(callprint_number_validations_total[30m])) / 10 + 5
        labels: { severity: warning }
        annotations: { summary: Many callers' numbers fail validation; look for spoofing or a fault at the carrier }
