title: Uploads per machine, by chassis
from: probes
epsilon: 1
group_by: [chassis]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: uploads, count: rows, max: 10}
  - {name: uploads_per_machine, ratio: [uploads, devices]}
min_devices: 100
order_by: devices
evaluate: {column: uploads_per_machine, metric: relative_error}
