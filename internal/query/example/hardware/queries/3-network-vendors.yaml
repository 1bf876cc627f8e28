title: The three commonest network vendors for each chassis
from: parts_by_chassis
epsilon: 1
where:
  - {column: class, is: network}
group_by: [chassis, vendor]
max_groups: 2
columns:
  - {name: devices, count: devices}
  - {name: rank, rank: devices, per: [chassis]}
min_devices: 50
top: {by: devices, per: [chassis], keep: 3}
evaluate: {column: devices, metric: spearman}
