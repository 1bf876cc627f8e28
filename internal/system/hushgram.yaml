# What this project collects, and where it runs. A flag or a HUSHGRAM_* variable overrides a setting.

metrics:
  # Editing a metric makes a new version of it. `hushgram serve` publishes edits when it
  # starts, and `hushgram publish` does so on a running system.
  - name: activity
    description: What the wearer mostly did today
    # Any other value is counted in a catch-all.
    values: [walking, running, sleeping]
    # What one report can reveal. `hushgram plan` shows what accuracy it buys.
    epsilon: 2
    # A device reports once in each window: a day, week or month, or a length such as 6h.
    window: day
    # A report counts if it reaches the edge this long after its window's end.
    # A week lets weekly users count. The result is final only after that.
    late: 168h
    # Reports are shuffled, and histograms grow, by no fewer than this.
    min_batch: 100

# Ready-made metrics for active and new devices, retention and crashes. An app sends them
# if it sets the option UsageMetrics, and `hushgram usage` prints them.
usage_metrics: true

# Listeners beyond loopback need a certificate, or a proxy that provides TLS.
# edge_listen: 127.0.0.1:4222
# core_listen: 127.0.0.1:4223
# http_listen: 127.0.0.1:8470
# mqtt_listen: 127.0.0.1:1883
# page_listen: 127.0.0.1:8471
# tls_cert: tls/cert.pem
# tls_key: tls/key.pem
# behind_proxy: true

# Where the other parties run, when they are not on this machine.
# edge_url: tls://edge.example.com:4222
# core_url: tls://core.example.com:4223
# shuffler_url: tls://shuffler.example.com:4224

# Aggregators share sketches through Redis. Without it, `serve` keeps them in the data folder.
# redis: redis://127.0.0.1:6379
# data_dir: data

# How long results are kept. The default is for ever.
# retention: 400d
