# Prometheus rules about results. Those about the servers are in ../kubernetes/alerts.yaml.
# Every aggregator serves the same results, so each rule drops the labels of the scrape.
groups:
  - name: hushgram-results
    rules:
      # This needs a boolean with "crash" in its name, and a dimension with "version" in its name.
      - alert: HushgramNewVersionCrashesMore
        expr: max by (metric, old, new) (hushgram_result_version_difference_low{metric=~".*crash.*"}) > 0
        labels: {severity: critical}
        annotations:
          summary: The rate of {{ $labels.metric }} is higher in version {{ $labels.new }} than in {{ $labels.old }}, by at least {{ $value | humanizePercentage }} of devices.

      # Either no result has come in time, or a metric that had enough reports now has too few.
      - alert: HushgramReportsStopped
        expr: |
          max by (metric) (hushgram_result_next_due_timestamp_seconds) < time()
          or (
            max by (metric) (hushgram_result_next_due_timestamp_seconds and hushgram_result_too_small == 1)
            and on (metric) max_over_time(hushgram_result_reports[7d]) > 0
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Reports of {{ $labels.metric }} have stopped, or are too few to publish.

      # This is far quicker, but needs the relays' own metrics and reports in every hour.
      - alert: HushgramNoReportsArrive
        expr: |
          sum(increase(hushgram_intake_stored_reports_total[1h])) == 0
          and sum(increase(hushgram_intake_stored_reports_total[1h] offset 1d)) > 100
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No report has arrived for an hour, though many did at this time yesterday.

      # Without this, the first two rules would fall silent when the scrape fails.
      - alert: HushgramResultsNotScraped
        expr: absent(up{job="hushgram-results"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus cannot read the results. Check page_listen and the analyst's token.
