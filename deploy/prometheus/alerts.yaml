# Expects every process to be scraped under job="tepui". docs/operations.md says what to do about each alert.
groups:
  - name: tepui
    rules:
      - alert: TepuiDown
        expr: up{job="tepui"} == 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} does not answer"
      - alert: TepuiNoAggregator
        expr: sum by (job) (tepui_assigned_partitions) == 0 or absent(tepui_assigned_partitions)
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "No aggregator is reading the log"
      - alert: TepuiRecordsLost
        expr: >-
          increase(tepui_lost_offsets_total[1h]) > 0
          or (tepui_lost_offsets_total > 0 unless tepui_lost_offsets_total offset 1h)
        labels: { severity: page }
        annotations:
          summary: "The log dropped records before they were stored, or may have; tepui verify lists the offsets"
      - alert: TepuiLogReset
        expr: >-
          increase(tepui_log_resets_total[1h]) > 0
          or (tepui_log_resets_total > 0 unless tepui_log_resets_total offset 1h)
        labels: { severity: ticket }
        annotations:
          summary: "A partition was cut back, or the topic was recreated; check the topic's replicas and leader election"
      - alert: TepuiPartitionPaused
        expr: tepui_paused_partitions > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} has met a record from a newer version; upgrade the aggregators"
      - alert: TepuiDamagedBlocks
        expr: tepui_damaged_blocks > 0
        labels: { severity: page }
        annotations:
          summary: "The store has damaged blocks; run tepui verify"
      - alert: TepuiStalled
        expr: (tepui_lag_records > 0 and rate(tepui_commits_total[5m]) == 0) or tepui_stalled_seconds > 0
        for: 5m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} has records waiting and commits nothing"
      - alert: TepuiRefusing
        expr: sum by (job, instance) (rate(tepui_http_responses_total{code=~"429|503"}[5m])) > 0
        for: 10m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} keeps telling clients to come back later"
      - alert: TepuiBehind
        expr: tepui_freshness_seconds > 120
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "Profiles wait {{ $value | humanizeDuration }} to be stored"
      - alert: TepuiAggregatorFailing
        expr: rate(tepui_aggregator_failures_total[5m]) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} keeps failing to reach the log or the store"
      - alert: TepuiCommitConflicts
        expr: rate(tepui_commit_conflicts_total[10m]) > 0.2 * rate(tepui_commits_total[10m])
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} often does its work twice; look for rebalances"
      - alert: TepuiCompactorFailing
        expr: rate(tepui_compactor_failures_total[10m]) > 0
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: "Upkeep keeps failing on {{ $labels.instance }}"
      - alert: TepuiNoCompactor
        expr: absent(tepui_live_blocks)
        for: 1h
        labels: { severity: ticket }
        annotations:
          summary: "No process has the compact role, so small blocks pile up"
      - alert: TepuiRejects
        expr: increase(tepui_rejects_total[1h]) > 0
        labels: { severity: ticket }
        annotations:
          summary: "Records went to the rejects table"
      - alert: TepuiServerErrors
        expr: rate(tepui_http_responses_total{code="500"}[5m]) > 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} is failing requests; its log says why"
      - alert: TepuiSlowQueries
        expr: histogram_quantile(0.9, sum by (job, le) (rate(tepui_query_seconds_bucket[15m]))) > 10
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: "One query in ten takes over 10 seconds"
