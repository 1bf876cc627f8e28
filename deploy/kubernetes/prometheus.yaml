# Add your side's job to the Prometheus in the namespace "monitoring". It finds workers by their pods'
# addresses, which no certificate can name, so it checks the name "worker" instead. Mount that
# side's ca.crt at the ca_file below.
scrape_configs:
  - job_name: hushgram-edge
    scheme: https
    tls_config: {ca_file: /etc/hushgram/edge/ca.crt, server_name: worker}
    kubernetes_sd_configs:
      - {role: pod, namespaces: {names: [hushgram-edge]}}
    relabel_configs: &workers
      - action: keep
        source_labels: [__meta_kubernetes_pod_label_app, __meta_kubernetes_pod_container_port_name]
        regex: worker;health

  - job_name: hushgram-collector
    scheme: https
    tls_config: {ca_file: /etc/hushgram/collector/ca.crt, server_name: worker}
    kubernetes_sd_configs:
      - {role: pod, namespaces: {names: [hushgram-collector]}}
    relabel_configs: *workers
