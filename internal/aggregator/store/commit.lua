-- Merges one batch, or nothing. It follows check.lua. Redis does not roll a script back, so
-- everything that can fail comes before the first write.
local replay, sequence_group, sequence_entry, pool, batch = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]
local count = tonumber(ARGV[6])   -- so many ids of the batch are to be added, and the rest must be here already
local reasons = tonumber(ARGV[7]) -- then that many pairs of reason and count, then pairs of counter and increment

local ID = 12      -- bytes
local LOAD = 16    -- ids to a bucket, on average
local CHUNK = 1000 -- unpack takes fewer than 8,000 values
local call, find, sub, number_at = redis.call, string.find, string.sub, struct.unpack

local state = call('HMGET', meta, 'state', 'reports', 'buckets', 'pool')
if state[1] == 'dropped' or state[1] == 'sealed' and replay ~= '1' then
  return state[1]
end
local reports = (tonumber(state[2]) or 0) + count
if reports > 4294967295 then
  return 'full'
end
local group = call('HGET', sequences, sequence_group) or ''

-- The ids are a linear hash table: each field is a bucket, and its value the ids end to end.
-- That takes under 20 bytes an id at any size, in one key. A set would take 80 on Redis 7.0.
local buckets, half = tonumber(state[3]) or 1, 1
while half * 2 <= buckets do half = half * 2 end
local loaded_ids, touched = {}, {}

local function load_bucket(bucket, content)
  if not loaded_ids[bucket] then touched[#touched + 1] = bucket end
  loaded_ids[bucket] = content
end

while buckets * LOAD < reports do
  local source = buckets - half
  local content = loaded_ids[source] or call('HGET', ids, source) or ''
  local stay, leave = {}, {}
  for at = 1, #content, ID do
    local side = number_at('>I4', content, at) % (2 * half) == source and stay or leave
    side[#side + 1] = sub(content, at, at + ID - 1)
  end
  load_bucket(source, table.concat(stay))
  load_bucket(buckets, table.concat(leave))
  buckets = buckets + 1
  if buckets == 2 * half then half = buckets end
end

local homes, loaded = {}, #touched
for i = 1, #batch / ID do
  local home = number_at('>I4', batch, (i - 1) * ID + 1) % (2 * half)
  if home >= buckets then home = home - half end
  homes[i] = home
  if not loaded_ids[home] then load_bucket(home, '') end
end
for first = loaded + 1, #touched, CHUNK do
  local contents = call('HMGET', ids, unpack(touched, first, math.min(first + CHUNK - 1, #touched)))
  for i = 1, #contents do
    loaded_ids[touched[first + i - 1]] = contents[i] or ''
  end
end

for i = count + 1, #homes do
  if not find(loaded_ids[homes[i]], sub(batch, (i - 1) * ID + 1, i * ID), 1, true) then
    return 'changed'
  end
end
local duplicates = {}
for i = 1, count do
  local id, home = sub(batch, (i - 1) * ID + 1, i * ID), homes[i]
  if find(loaded_ids[home], id, 1, true) then
    duplicates[#duplicates + 1] = i - 1
  else
    loaded_ids[home] = loaded_ids[home] .. id
  end
end
if #duplicates > 0 then
  return duplicates
end

for first = 1, #touched, CHUNK do
  local fields, n = {}, 0
  for i = first, math.min(first + CHUNK - 1, #touched) do
    fields[n + 1], fields[n + 2], n = touched[i], loaded_ids[touched[i]], n + 2
  end
  call('HSET', ids, unpack(fields))
end
for first = 8 + 2 * reasons, #ARGV, 2 * CHUNK do
  local steps, n = {}, 0
  for i = first, math.min(first + 2 * CHUNK - 1, #ARGV), 2 do
    steps[n + 1], steps[n + 2], steps[n + 3], steps[n + 4], n = 'INCRBY', 'u32', ARGV[i], ARGV[i + 1], n + 4
  end
  call('BITFIELD', counters, unpack(steps))
end
if count > 0 then
  -- A report may add to no counter, and check.lua would take the absent key for a lost one.
  call('BITFIELD', counters, 'INCRBY', 'u32', 0, 0)
end
call('HSET', meta, 'reports', reports, 'buckets', buckets)

if not find(group, sequence_entry, 1, true) then
  call('HSET', sequences, sequence_group, group .. sequence_entry)
  call('HINCRBY', meta, 'batches', 1)
  if not state[4] or tonumber(pool) < tonumber(state[4]) then
    call('HSET', meta, 'pool', pool)
  end
  for i = 8, 7 + 2 * reasons, 2 do
    call('HINCRBY', meta, 'rejected:' .. ARGV[i], ARGV[i + 1])
  end
end
return duplicates
