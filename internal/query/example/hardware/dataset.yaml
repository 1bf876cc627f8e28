# Data: the bsd-hardware.info project and the volunteers who uploaded hw-probe reports, CC BY 4.0.
name: bsd-hardware
budget: {epsilon: 8, delta: 1e-5}

tables:
  probes: {file: data/probes.csv, device: device_id}
  components:
    file: data/components.csv
    device: device_id
    types: {units: number}
  # Nothing links a drive to its machine, so here the guarantee is for one drive.
  drives:
    file: data/drives.csv
    device: drive_id
    types: {size_gb: number, power_on_days: number, errors: number}

views:
  parts_by_chassis:
    device: device_id
    sql: SELECT * FROM components JOIN (SELECT DISTINCT device_id, chassis FROM probes) USING (device_id)
  drive_health:
    device: drive_id
    sql: SELECT *, errors > 0 AS has_errors FROM drives
