-- Returns a shard at one moment. It follows check.lua. It runs when Redis is full, because
-- making windows final is what frees memory, and freezing adds one field. A frozen shard's
-- stored state is 'sealed'.
local mode = ARGV[1]
local ENTRY = 5 -- bytes for one sequence

local groups, listed = redis.call('HGETALL', sequences), 0
for i = 2, #groups, 2 do
  listed = listed + #groups[i] / ENTRY
end
if listed ~= batches then
  empty_shard()
  groups = {}
end
if mode == 'freeze' then
  redis.call('HSETNX', meta, 'state', 'sealed')
end
return {
  redis.call('HGETALL', meta),
  groups,
  {mode ~= 'sequences' and redis.call('GET', counters) or ''},
}
