title: Shares of operating systems
from: probes
epsilon: 1
group_by: [os]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: share, share: devices}
order_by: devices
evaluate: {column: share, metric: total_variation}
