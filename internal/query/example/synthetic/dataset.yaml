# Synthetic data: every device and every value here was generated.
name: synthetic-fleet
synthetic: true

# What all releases together may reveal about one device.
budget: {epsilon: 16, delta: 1e-5}

# A table with a device column can be queried as it is.
tables:
  sysinfo: {file: data/sysinfo.parquet, device: guid}
  cpu: {file: data/cpu.parquet}
  battery: {file: data/battery.parquet}
  displays: {file: data/displays.parquet, device: guid}
  os_history: {file: data/os_history.parquet}
  sleep_blockers: {file: data/sleep_blockers.parquet}
  web_usage: {file: data/web_usage.parquet, device: guid}
  on_off: {file: data/on_off.parquet}
  web_categories: {file: data/web_categories.parquet}
  package_power: {file: data/package_power.parquet}
  memory: {file: data/memory.parquet}
  process_power: {file: data/process_power.parquet, device: guid}

# Each row of a view must depend on one device only, so every join is on guid.
views:
  battery_use:
    device: guid
    sql: SELECT * FROM battery JOIN sysinfo USING (guid) JOIN cpu USING (guid)
  blockers_by_os:
    device: guid
    sql: |
      SELECT b.guid, os_name, os_codename
      FROM sleep_blockers b JOIN os_history h ON b.guid = h.guid AND b.day BETWEEN first_day AND last_day
  browsers_by_country:
    device: guid
    sql: SELECT * FROM web_usage JOIN sysinfo USING (guid)
  daily_states:
    device: guid
    sql: |
      SELECT *, on_minutes + off_minutes + standby_minutes + sleep_minutes AS total_minutes
      FROM on_off JOIN cpu USING (guid)
  browsing:
    device: guid
    sql: SELECT * FROM web_categories JOIN sysinfo USING (guid)
  power_by_country:
    device: guid
    sql: SELECT * FROM package_power JOIN sysinfo USING (guid)
  memory_by_size:
    device: guid
    sql: SELECT * FROM memory JOIN sysinfo USING (guid)
