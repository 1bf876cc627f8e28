title: Sleep blockers by operating system
from: blockers_by_os
epsilon: 1
group_by: [os_name, os_codename]
max_groups: 2
columns:
  - {name: devices, count: devices}
  - {name: entries, count: rows, max: 50}
  - {name: entries_per_device, ratio: [entries, devices]}
min_devices: 10
evaluate: {column: entries_per_device, metric: relative_error}
