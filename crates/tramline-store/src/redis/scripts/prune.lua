-- KEYS: prune, log, responses, response order. Each entry of the two lists starts with its packed timestamp.
-- ARGV: id, now, log TTL, dedupe TTL.
local call, id, now = redis.call, ARGV[1], tonumber(ARGV[2])
-- The first write is a removal, so that Redis runs the script even when it is out of memory.
call('ZREM', KEYS[1], id)

local function prune_list(list_key, ttl, hash_key)
  -- Bounded, so that one long list cannot block Redis. The next batch continues.
  for remaining_count = 1000, 0, -1 do
    local oldest_entry = call('LINDEX', list_key, 0)
    if not oldest_entry then return end
    local expires_at = struct.unpack('>d', oldest_entry) + ttl
    if expires_at > now or remaining_count == 0 then return call('ZADD', KEYS[1], 'LT', expires_at, id) end
    call('LPOP', list_key)
    if hash_key then call('HDEL', hash_key, string.sub(oldest_entry, 9)) end
  end
end

prune_list(KEYS[2], ARGV[3])
prune_list(KEYS[4], ARGV[4], KEYS[3])
