-- KEYS: conversation, due.
-- ARGV: now, token, lease expiry; or none, to load without acquiring the lease.
-- Returns nil, or {takeover_count, state, progress, inbox...}.
local stored = call('HMGET', conversation_key, 'm', 's', 'p')
local id = string.sub(conversation_key, ID_START_INDEX)
if not stored[1] then
  if ARGV[1] then call('ZREM', KEYS[2], id) end
  return false
end
local is_leased, _, expires_at, takeover_count, inbox_head, inbox_count = struct.unpack(METADATA_FORMAT, stored[1])
if ARGV[1] then
  if is_leased == 1 and expires_at > tonumber(ARGV[1]) then return false end
  takeover_count = takeover_count + is_leased
  call('HSET', conversation_key, 'm',
    struct.pack(METADATA_FORMAT, 1, ARGV[2], tonumber(ARGV[3]), takeover_count, inbox_head, inbox_count, 0))
  call('ZADD', KEYS[2], ARGV[3], id)
end
return append_inbox({takeover_count, stored[2], stored[3]}, inbox_head, inbox_count, 0)
