title: Most used browser in each country
from: browsers_by_country
epsilon: 1
group_by: [country, browser]
max_groups: 3
columns:
  - {name: devices, count: devices}
top: {by: devices, per: [country]}
evaluate: {column: devices, metric: spearman}
