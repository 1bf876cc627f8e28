title: Battery use by country
from: battery_use
epsilon: 1
group_by: [country]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: power_ons, mean: power_ons, min: 0, max: 10}
  - {name: minutes, mean: minutes, min: 0, max: 600}
min_devices: 100
order_by: devices
evaluate: {column: minutes, metric: relative_error}
