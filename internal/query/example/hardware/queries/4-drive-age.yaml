title: Age and size of drives, by kind
from: drives
epsilon: 1
group_by: [kind]
groups:
  kind: [HDD, SSD, NVMe]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: size_gb, mean: size_gb, min: 0, max: 16000}
  - {name: power_on_days, mean: power_on_days, min: 0, max: 3650}
evaluate: {column: power_on_days, metric: relative_error}
