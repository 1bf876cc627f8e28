rule_files: [../../../kubernetes/alerts.yaml]
tests:
  - name: a healthy system is quiet, though retries make duplicates
    interval: 1m
    input_series:
      - {series: hushgram_ready, values: 1x60}
      - {series: hushgram_relay_waiting_reports, values: 50x60}
      - {series: hushgram_relay_forwarded_reports_total, values: 0+6000x60}
      - {series: 'hushgram_relay_rejected_reports_total{reason="duplicate"}', values: 0+3000x60}
      - {series: hushgram_aggregator_backlog_batches, values: 10x60}
      - {series: hushgram_aggregator_merged_reports_total, values: 0+6000x60}
      - {series: hushgram_aggregator_replayed_batches_total, values: 0x60}
      - {series: hushgram_aggregator_watermark_timestamp_seconds, values: 0+60x60}
      - {series: hushgram_aggregator_manifest_expiry_timestamp_seconds, values: 2000000x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 60m, exp_samples: []}
  - name: a stuck system raises every alert about progress
    interval: 1m
    input_series:
      - {series: hushgram_ready, values: 0x90}
      - {series: hushgram_relay_waiting_reports, values: 0+60000x90}
      - {series: hushgram_relay_forwarded_reports_total, values: 5x90}
      - {series: 'hushgram_relay_rejected_reports_total{reason="late"}', values: 0+3000x90}
      - {series: hushgram_aggregator_backlog_batches, values: 9000x90}
      - {series: hushgram_aggregator_merged_reports_total, values: 5x90}
      - {series: 'hushgram_aggregator_rejected_reports_total{reason="undecryptable"}', values: 0+3000x90}
      - {series: hushgram_aggregator_replayed_batches_total, values: 0+100x90}
      - {series: hushgram_aggregator_watermark_timestamp_seconds, values: 0x90}
      - {series: hushgram_aggregator_manifest_expiry_timestamp_seconds, values: 86400x90}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples: [{value: 9}]
  - name: silence means that no worker runs
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{alertname="HushgramNoRelay"}', value: 1}
          - {labels: '{alertname="HushgramNoAggregator"}', value: 1}
