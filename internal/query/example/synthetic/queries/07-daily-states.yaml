title: Time on, off, in standby and asleep, by processor
from: daily_states
epsilon: 1
group_by: [codename, generation]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: on_minutes, mean: on_minutes, min: 0, max: 1440}
  - {name: off_minutes, mean: off_minutes, min: 0, max: 1440}
  - {name: standby_minutes, mean: standby_minutes, min: 0, max: 1440}
  - {name: sleep_minutes, mean: sleep_minutes, min: 0, max: 1440}
  - {name: total_minutes, mean: total_minutes, min: 0, max: 1440}
  - {name: share, shares: [on_minutes, off_minutes, standby_minutes, sleep_minutes], max: 5760}
min_devices: 100
evaluate: {column: share, metric: total_variation}
