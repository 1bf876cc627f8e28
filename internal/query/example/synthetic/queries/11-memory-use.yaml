title: Memory use by installed size
from: memory_by_size
epsilon: 1
where:
  - {column: percent_used, above: 0}
group_by: [ram_gb]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: percent_used, mean: percent_used, min: 0, max: 100}
min_devices: 50
evaluate: {column: percent_used, metric: total_variation}
