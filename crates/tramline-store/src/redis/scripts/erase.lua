-- KEYS: conversation, log, responses, response order, then every sorted set that may contain the id.
-- ARGV: id.
redis.call('DEL', KEYS[1], KEYS[2], KEYS[3], KEYS[4])
for index = 5, #KEYS do redis.call('ZREM', KEYS[index], ARGV[1]) end
