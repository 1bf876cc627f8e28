-- Begins each script that uses a shard. Redis evicts keys one by one, and what is left of a
-- shard would then count reports twice or not at all. So a shard whose keys disagree is emptied,
-- and the core replays it. Redis evicts nothing while a script runs.
local meta, ids, sequences, counters = KEYS[1], KEYS[2], KEYS[3], KEYS[4]

local function empty_shard()
  redis.call('UNLINK', unpack(KEYS))
end

local totals = redis.call('HMGET', meta, 'reports', 'buckets', 'batches')
local has_reports, batches = (tonumber(totals[1]) or 0) > 0, tonumber(totals[3]) or 0
if redis.call('HLEN', ids) ~= (has_reports and tonumber(totals[2]) or 0)
    or (redis.call('STRLEN', counters) > 0) ~= has_reports
    or (redis.call('HLEN', sequences) > 0) ~= (batches > 0) then
  empty_shard()
  batches = 0
end

