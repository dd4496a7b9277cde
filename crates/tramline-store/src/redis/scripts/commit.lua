-- KEYS: conversation, due; then, as needed: prune; log; responses, response order; removed indexes; added indexes.
-- ARGV: packed header, wake time; then, if present: state; progress; log entries; pairs of dedupe key and response.
-- Returns 0 (lease lost), 1 (released), 2 or {2, new entries...} (renewed), or {3, new entries...} (preempted).
local RENEW, YIELD, DELETE = 0, 2, 3
local caller_token, serial, now, renew_until, consumed_count, known_count, lease_action, abort_on_new_events,
  has_state, has_progress, log_count, response_count, remove_index_count, add_index_count, retention_offset =
  struct.unpack('>c8dddddBBBBI4I4I4I4', ARGV[1])

local stored = call('HGET', conversation_key, 'm')
if not stored then return 0 end
local is_leased, token, expires_at, takeover_count, inbox_head, inbox_count, applied_serial =
  struct.unpack(METADATA_FORMAT, stored)
if is_leased == 0 or token ~= caller_token then return 0 end
-- A command that is resent after a broken connection must not consume entries twice.
if serial == applied_serial then return append_inbox({2}, inbox_head, inbox_count, known_count) end
if serial < applied_serial then return redis.error_reply('STALE a later commit has been applied') end
if consumed_count > inbox_count then consumed_count = inbox_count end
if abort_on_new_events == 1 and inbox_count > consumed_count + known_count then
  return append_inbox({3}, inbox_head, inbox_count, consumed_count + known_count)
end

inbox_count = inbox_count - consumed_count
local is_renewed = lease_action == RENEW or (inbox_count > 0 and lease_action ~= YIELD)
if has_state == 1 or not is_renewed then takeover_count = 0 end
local next_inbox_head = inbox_count > 0 and inbox_head + consumed_count or 0
local metadata =
  struct.pack(METADATA_FORMAT, is_renewed and 1 or 0, token, renew_until, takeover_count, next_inbox_head,
    inbox_count, serial)
local fields = {'m', metadata}
local field_count = 2
local arg_index = 3
local key_index = 3
if has_state == 1 then
  fields[field_count + 1], fields[field_count + 2] = 's', ARGV[arg_index]
  field_count = field_count + 2
  arg_index = arg_index + 1
end
if has_progress == 1 then
  fields[field_count + 1], fields[field_count + 2] = 'p', ARGV[arg_index]
  field_count = field_count + 2
  arg_index = arg_index + 1
end
-- Inbox entry 0, the common case, is emptied instead of deleted, which saves a command.
if consumed_count > 0 and inbox_head == 0 then fields[field_count + 1], fields[field_count + 2] = '0', '' end
call('HSET', conversation_key, unpack(fields))
for index = inbox_head == 0 and 1 or inbox_head, inbox_head + consumed_count - 1 do
  call('HDEL', conversation_key, index)
end

local id = string.sub(conversation_key, ID_START_INDEX)
if log_count + response_count > 0 then
  local max_log_entries, log_ttl, dedupe_ttl = struct.unpack('>ddd', ARGV[1], retention_offset)
  key_index = 4
  -- A list that is not empty is already scheduled for pruning.
  for _ = 1, log_count do
    local length = call('RPUSH', KEYS[key_index], ARGV[arg_index])
    if length == 1 then call('ZADD', KEYS[3], 'LT', now + log_ttl, id) end
    if length > max_log_entries then call('LTRIM', KEYS[key_index], length - max_log_entries, -1) end
    arg_index = arg_index + 1
  end
  if log_count > 0 then key_index = key_index + 1 end
  for _ = 1, response_count do
    if call('HSET', KEYS[key_index], ARGV[arg_index], ARGV[arg_index + 1]) == 1
      and call('RPUSH', KEYS[key_index + 1], struct.pack('>d', now) .. ARGV[arg_index]) == 1 then
      call('ZADD', KEYS[3], 'LT', now + dedupe_ttl, id)
    end
    arg_index = arg_index + 2
  end
  if response_count > 0 then key_index = key_index + 2 end
end
for index = key_index, key_index + remove_index_count - 1 do call('ZREM', KEYS[index], id) end
for index = key_index + remove_index_count, key_index + remove_index_count + add_index_count - 1 do
  call('ZADD', KEYS[index], now, id)
end

if is_renewed then
  -- A renewal within the same half second leaves the due entry that much early, which saves a command.
  if renew_until < expires_at or renew_until - renew_until % 500 > expires_at then
    call('ZADD', KEYS[2], renew_until, id)
  end
  if inbox_count > known_count then return append_inbox({2}, next_inbox_head, inbox_count, known_count) end
  return 2
elseif lease_action == DELETE then
  call('DEL', conversation_key)
  call('ZREM', KEYS[2], id)
else
  call('ZADD', KEYS[2], ARGV[2], id)
end
return 1
