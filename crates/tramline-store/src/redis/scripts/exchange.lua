-- KEYS: collection; a receipt key that is unique to the call, unless a repeat is harmless.
-- ARGV: key, value, expected value (absent if the key must not exist).
-- Returns the previous value.
local current_value = redis.call('HGET', KEYS[1], ARGV[1])
local expected_value = ARGV[3] or false
-- A command that is resent after a broken connection must not report its own write as a conflict.
if KEYS[2] and redis.call('EXISTS', KEYS[2]) == 1 then return expected_value end
if current_value == expected_value then
  redis.call('HSET', KEYS[1], ARGV[1], ARGV[2])
  if KEYS[2] then redis.call('SET', KEYS[2], '', 'EX', 10) end
end
return current_value
