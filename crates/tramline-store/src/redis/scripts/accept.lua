-- KEYS: conversation, due, a dedupe key for each entry.
-- ARGV: now, dedupe TTL, token (empty for no lease), lease expiry, a body for each entry.
-- Returns nil if the inbox is full, {new_count}, or {new_count, takeover_count, state, progress, inbox...}.
local stored = call('HMGET', conversation_key, 'm', 's', 'p')
local is_leased, token, expires_at, takeover_count, inbox_head, inbox_count, serial = 0, ARGV[3], 0, 0, 0, 0, 0
if stored[1] then
  is_leased, token, expires_at, takeover_count, inbox_head, inbox_count, serial =
    struct.unpack(METADATA_FORMAT, stored[1])
end
if inbox_count >= MAX_INBOX_ENTRIES then return false end

local now = tonumber(ARGV[1])
local new_count = 0
local first_body
for index = 3, #KEYS do
  if call('SET', KEYS[index], ARGV[1], 'NX', 'PX', ARGV[2])
    or (call('GET', KEYS[index]) + ARGV[2] <= now and call('SET', KEYS[index], ARGV[1], 'PX', ARGV[2])) then
    -- The first body is written by the same HSET as the metadata.
    if first_body then
      call('HSET', conversation_key, inbox_head + inbox_count + new_count, ARGV[index + 2])
    else
      first_body = ARGV[index + 2]
    end
    new_count = new_count + 1
  end
end
if new_count == 0 then return {0} end

local is_available = is_leased == 0 or expires_at <= now
local is_acquired = is_available and ARGV[3] ~= ''
if is_acquired then
  takeover_count = takeover_count + is_leased
  is_leased = 1
  token = ARGV[3]
  expires_at = tonumber(ARGV[4])
  serial = 0
elseif token == '' then
  token = '--------'
end
local metadata =
  struct.pack(METADATA_FORMAT, is_leased, token, expires_at, takeover_count, inbox_head, inbox_count + new_count,
    serial)
local first_field = inbox_head + inbox_count
call('HSET', conversation_key, 'm', metadata, first_field == 0 and '0' or first_field, first_body)

local id = string.sub(conversation_key, ID_START_INDEX)
if not is_acquired then
  if is_available then call('ZADD', KEYS[2], 'LT', ARGV[1], id) end
  return {new_count}
end
call('ZADD', KEYS[2], ARGV[4], id)
local reply = {new_count, takeover_count, stored[2], stored[3]}
-- The inbox is omitted if it holds exactly the entries that the caller sent.
if inbox_count == 0 and new_count == #KEYS - 2 then return reply end
return append_inbox(reply, inbox_head, inbox_count + new_count, 0)
