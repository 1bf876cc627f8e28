title: Share of hard drives with errors, by vendor
from: drive_health
epsilon: 1
where:
  - {column: kind, is: HDD}
group_by: [vendor]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: with_errors, mean: has_errors, min: 0, max: 1}
min_devices: 100
order_by: with_errors
evaluate: {column: with_errors, metric: relative_error}
