title: Processor power by country
from: power_by_country
epsilon: 1
group_by: [country]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: watts, mean: watts, weight: samples, min: 0, max: 50}
min_devices: 100
order_by: devices
evaluate: {column: watts, metric: relative_error}
