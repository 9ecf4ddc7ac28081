# For promtool test rules.
rule_files: [alerts.yaml]
tests:
  - name: a healthy cluster raises nothing
    interval: 1m
    input_series:
      - { series: 'up{job="tepui"}', values: 1x90 }
      - { series: tepui_assigned_partitions, values: 8x90 }
      - { series: tepui_live_blocks, values: 40x90 }
      - { series: tepui_lag_records, values: 30x90 }
      - { series: tepui_commits_total, values: 0+30x90 }
      - { series: tepui_commit_conflicts_total, values: 0+1x90 }
      - { series: tepui_lost_offsets_total, values: 0x90 }
      - { series: tepui_freshness_seconds, values: 2x90 }
      - { series: 'tepui_http_responses_total{code="200"}', values: 0+600x90 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 80m, exp_samples: [] }
  - name: a store that is down stalls the aggregator
    interval: 1m
    input_series:
      - { series: tepui_assigned_partitions, values: 8x30 }
      - { series: tepui_lag_records, values: 0+100x30 }
      - { series: tepui_commits_total, values: 7x30 }
      - { series: tepui_aggregator_failures_total, values: 0+12x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="TepuiStalled"}', value: 1 }
          - { labels: '{alertname="TepuiAggregatorFailing"}', value: 1 }
  - name: a loss before the first scrape is raised, and so are a refusing ingest and no aggregator
    interval: 1m
    input_series:
      - { series: tepui_lost_offsets_total, values: 5x30 }
      - { series: 'tepui_http_responses_total{code="503"}', values: 0+60x30 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="TepuiRecordsLost"}', value: 1 }
          - { labels: '{alertname="TepuiRefusing"}', value: 1 }
          - { labels: '{alertname="TepuiNoAggregator"}', value: 1 }
  - name: a partition that is cut back is a loss, and says why
    interval: 1m
    input_series:
      - { series: tepui_assigned_partitions, values: 8x100 }
      - { series: tepui_live_blocks, values: 40x100 }
      - { series: tepui_lost_offsets_total, values: 0x80 1x20 }
      - { series: tepui_log_resets_total, values: 0x80 1x20 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 75m, exp_samples: [] }
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 85m
        exp_samples:
          - { labels: '{alertname="TepuiRecordsLost"}', value: 1 }
          - { labels: '{alertname="TepuiLogReset"}', value: 1 }
