-- Prepended to the scripts that operate on one conversation. KEYS[1] is its hash, with these fields:
--   m          metadata, packed with METADATA_FORMAT: is_leased (0 or 1), token, expires_at, takeover_count,
--              inbox_head, inbox_count, and the serial of the last commit
--   s          state
--   p          progress
--   0, 1, ...  inbox entries
-- Every script reads first and writes last, because Redis returns an out-of-memory error only at the first write.
local METADATA_FORMAT = '>Bc8dI4I4I4d'
local call, conversation_key = redis.call, KEYS[1]

-- Appends to `reply` one page of the inbox entries after the first `skip_count`.
local function append_inbox(reply, inbox_head, inbox_count, skip_count)
  for index = skip_count, math.min(inbox_count, skip_count + INBOX_PAGE_SIZE) - 1 do
    reply[#reply + 1] = call('HGET', conversation_key, inbox_head + index)
  end
  return reply
end
