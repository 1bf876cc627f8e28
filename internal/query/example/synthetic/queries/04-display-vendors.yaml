title: Share of display vendors
from: displays
epsilon: 1
group_by: [vendor]
max_groups: 3
columns:
  - {name: devices, count: devices}
  - {name: share, share: devices}
order_by: devices
evaluate: {column: share, metric: relative_error}
