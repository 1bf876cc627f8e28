title: Display use by connection and resolution
from: displays
epsilon: 1
group_by: [connection, resolution]
max_groups: 3
columns:
  - {name: devices, count: devices}
  - {name: ac_seconds, mean: ac_seconds, min: 0, max: 43200}
  - {name: dc_seconds, mean: dc_seconds, min: 0, max: 14400}
min_devices: 50
order_by: devices
evaluate: {column: ac_seconds, metric: spearman}
