-- Removes a shard's tombstone.
if redis.call('HGET', KEYS[1], 'state') == 'dropped' then
  return redis.call('UNLINK', unpack(KEYS))
end
return 0
