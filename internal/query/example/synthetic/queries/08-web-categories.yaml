title: Browsing time by persona and category
from: browsing
epsilon: 1
group_by: [persona]
max_groups: 1
columns:
  - {name: devices, count: devices}
  - {name: days, sum: days, min: 0, max: 365}
  - name: share
    shares: [
      business, cloud_storage, education, email, entertainment, finance, food, games, government,
      health, jobs, maps, messaging, music, news, productivity, real_estate, reference, search,
      security, shopping, social, software, sports, streaming, travel, weather, other]
    max: 1e9 # milliseconds in all categories together
min_devices: 100
evaluate: {column: share, metric: total_variation}
