title: Battery use by processor
from: battery_use
epsilon: 1
where:
  - {column: generation, missing: false}
group_by: [codename, generation]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: minutes, mean: minutes, min: 0, max: 600}
min_devices: 100
evaluate: {column: minutes, metric: relative_error}
