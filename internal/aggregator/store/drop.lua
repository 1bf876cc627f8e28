-- Frees a shard, and leaves a tombstone so that a slow worker cannot begin it again.
redis.call('UNLINK', unpack(KEYS))
redis.call('HSET', KEYS[1], 'state', 'dropped')
return redis.call('EXPIRE', KEYS[1], ARGV[1])
