title: Accounts ranked by the power of their processes
from: process_power
epsilon: 1
group_by: [account]
max_groups: 4
columns:
  - {name: power, sum: power, min: 0, max: 100}
  - {name: rank, rank: power}
order_by: rank
evaluate: {column: rank, metric: spearman}
