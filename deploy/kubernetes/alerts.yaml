# Prometheus rules for either side. Load the file as it is, or as the spec of a PrometheusRule.
groups:
  - name: hushgram-edge
    rules:
      - alert: HushgramNoRelay
        expr: absent(hushgram_relay_waiting_reports)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No relay is running, so stock servers admit no device and windows stay open.
      - alert: HushgramRelaysNotReady
        expr: hushgram_ready == 0 and on (job, instance) hushgram_relay_waiting_reports
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A relay runs but cannot do its job. Its /readyz says why.
      - alert: HushgramRelaysStalled
        expr: |
          delta(max(hushgram_relay_waiting_reports)[15m:1m]) > 100000
          and sum(rate(hushgram_relay_forwarded_reports_total[15m])) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Reports pile up at the edge and none is forwarded. Check that the core is up and has room.
      - alert: HushgramRelaysReject
        expr: |
          sum(rate(hushgram_relay_rejected_reports_total{reason!="duplicate"}[15m]))
          > 0.05 * sum(rate(hushgram_relay_forwarded_reports_total[15m])) + 1
          or sum(rate(hushgram_intake_refused_reports_total[15m]))
          > 0.05 * sum(rate(hushgram_intake_stored_reports_total[15m])) + 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Relays refuse or drop over 5% of reports. The reason label says why.
  - name: hushgram-collector
    rules:
      - alert: HushgramNoAggregator
        expr: absent(hushgram_aggregator_backlog_batches)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No aggregator is running. Batches wait on the core.
      - alert: HushgramAggregatorsNotReady
        expr: hushgram_ready == 0 and on (job, instance) hushgram_aggregator_backlog_batches
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: An aggregator runs but cannot do its job. Its /readyz says why.
      - alert: HushgramBacklog
        expr: max(hushgram_aggregator_backlog_batches) > 5000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Aggregators are behind. Check /readyz and Redis's memory, or add workers.
      - alert: HushgramWatermarkStalled
        expr: time() - max(hushgram_aggregator_watermark_timestamp_seconds) > 1800
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The edge has not confirmed its progress for half an hour, so no window can become final.
      - alert: HushgramManifestExpiring
        expr: max(hushgram_aggregator_manifest_expiry_timestamp_seconds) - time() < 15 * 86400
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: The manifest was not renewed, and devices stop when it expires. One aggregator needs signer.key.
      - alert: HushgramRedisLostData
        expr: sum(increase(hushgram_aggregator_replayed_batches_total[15m])) > 100
        labels: {severity: warning}
        annotations:
          summary: Workers replay batches that Redis lost. Counts stay exact; find out why it lost them.
      - alert: HushgramAggregatorsReject
        expr: |
          sum(rate(hushgram_aggregator_rejected_reports_total{reason!="duplicate"}[15m]))
          > 0.05 * sum(rate(hushgram_aggregator_merged_reports_total[15m])) + 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Aggregators drop over 5% of reports. The reason label says why.
