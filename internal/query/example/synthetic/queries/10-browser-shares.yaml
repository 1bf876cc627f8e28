title: Shares of browsers
from: web_usage
epsilon: 1
group_by: [browser]
groups:
  browser: [Brave, Chrome, Edge, Firefox, Opera, Safari, Vivaldi]
max_groups: 3
columns:
  - {name: devices, count: devices}
  - {name: instances, sum: instances, min: 0, max: 100}
  - {name: duration_ms, sum: duration_ms, min: 0, max: 6e7}
  - {name: device_share, share: devices}
  - {name: instance_share, share: instances}
  - {name: duration_share, share: duration_ms}
order_by: devices
evaluate: {column: device_share, metric: total_variation}
