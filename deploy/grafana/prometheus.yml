# Scrapes what hushgram.json shows and alerts.yml reads. The targets are page_listen and each worker's health_listen.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: hushgram-results
    scrape_interval: 30s
    authorization:
      credentials_file: analyst.token
    static_configs:
      - targets: ["127.0.0.1:8471"]

  - job_name: hushgram-workers
    scrape_interval: 30s
    static_configs:
      - targets: ["127.0.0.1:8472"]
