# Run with: promtool test rules alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 10m

tests:
  - name: a higher crash rate fires once it is sure, and only once for two servers
    interval: 5m
    input_series:
      - series: hushgram_result_version_difference{instance="a",metric="crashed",window="latest",old="1.9",new="1.10"}
        values: 0.05x12
      - series: hushgram_result_version_difference_low{instance="a",metric="crashed",window="latest",old="1.9",new="1.10"}
        values: -0.01x5 0.02x6
      - series: hushgram_result_version_difference_low{instance="b",metric="crashed",window="latest",old="1.9",new="1.10"}
        values: -0.01x5 0.02x6
      - series: hushgram_result_version_difference_low{instance="a",metric="converted",window="latest",old="1.9",new="1.10"}
        values: 0.02x12
    alert_rule_test:
      - {eval_time: 20m, alertname: HushgramNewVersionCrashesMore}
      - eval_time: 30m
        alertname: HushgramNewVersionCrashesMore
        exp_alerts:
          - exp_labels: {severity: critical, metric: crashed, old: "1.9", new: "1.10"}
            exp_annotations: {summary: "The rate of crashed is higher in version 1.10 than in 1.9, by at least 2% of devices."}

  - name: stopped reports fire, and a healthy, retired or always small metric does not
    interval: 5m
    input_series:
      - {series: 'hushgram_result_next_due_timestamp_seconds{metric="silent",window="latest"}', values: 3600x24}
      - {series: 'hushgram_result_next_due_timestamp_seconds{metric="healthy",window="latest"}', values: 3600x11 86400x12}
      - {series: 'hushgram_result_too_small{metric="healthy",window="latest"}', values: 0x24}
      - {series: 'hushgram_result_too_small{metric="healthy",window="final"}', values: 1x24}
      - {series: 'hushgram_result_reports{metric="healthy",window="latest"}', values: 500x24}
      - {series: 'hushgram_result_next_due_timestamp_seconds{metric="dwindled",window="latest"}', values: 86400x24}
      - {series: 'hushgram_result_too_small{metric="dwindled",window="latest"}', values: 0x11 1x12}
      - {series: 'hushgram_result_reports{metric="dwindled",window="latest"}', values: 500x11 stale}
      - {series: 'hushgram_result_too_small{metric="retired",window="latest"}', values: 0x11 1x12}
      - {series: 'hushgram_result_reports{metric="retired",window="latest"}', values: 500x11 stale}
      - {series: 'hushgram_result_next_due_timestamp_seconds{metric="small",window="latest"}', values: 86400x24}
      - {series: 'hushgram_result_too_small{metric="small",window="latest"}', values: 1x24}
    alert_rule_test:
      - {eval_time: 80m, alertname: HushgramReportsStopped}
      - eval_time: 2h
        alertname: HushgramReportsStopped
        exp_alerts:
          - exp_labels: {severity: warning, metric: silent}
            exp_annotations: {summary: "Reports of silent have stopped, or are too few to publish."}
          - exp_labels: {severity: warning, metric: dwindled}
            exp_annotations: {summary: "Reports of dwindled have stopped, or are too few to publish."}

  - name: an hour without reports, and a failing scrape
    interval: 5m
    input_series:
      - {series: hushgram_intake_stored_reports_total, values: 0+50x300 15000x24}
      - {series: 'up{job="hushgram-results"}', values: 1x300 0x24}
    alert_rule_test:
      - {eval_time: 25h, alertname: HushgramNoReportsArrive}
      - {eval_time: 25h, alertname: HushgramResultsNotScraped}
      - eval_time: 27h
        alertname: HushgramNoReportsArrive
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No report has arrived for an hour, though many did at this time yesterday."}
      - eval_time: 27h
        alertname: HushgramResultsNotScraped
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: "Prometheus cannot read the results. Check page_listen and the analyst's token."}
