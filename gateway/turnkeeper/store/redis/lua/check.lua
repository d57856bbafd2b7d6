-- Fail if a message could not be kept and run: try each command, and each key that all turns share.
--
-- ARGV[2]  JSON: a list of [command, key], each of which has failed for the key's type

require_memory(0)

local absent, scratch = KEYS[2], prefix .. 'check'

local function try_each(commands, ...)
  for _, command in ipairs(commands) do call(command, absent, ...) end
end

try_each({ 'DEL', 'UNLINK', 'EXISTS', 'PERSIST', 'HGETALL', 'HKEYS', 'SMEMBERS', 'ZCARD' })
try_each({ 'PEXPIREAT', 'HDEL', 'HEXISTS', 'HGET', 'SREM', 'ZREM', 'ZSCORE', 'ZMSCORE' }, 0)
try_each({ 'LRANGE', 'LTRIM', 'ZCOUNT', 'ZRANGE', 'ZREVRANGE', 'ZRANGEBYSCORE' }, 0, 0)
for _, command in ipairs({ 'HSET', 'RPUSH', 'SADD', 'ZADD' }) do
  call(command, scratch, 0, 0)
  call('DEL', scratch)
end

for _, key in ipairs({ leases.locks, files.sizes }) do call('HEXISTS', key, '') end
call('ZCARD', leases.key) -- The sweep that comes first has read the other indexes.
for _, label in ipairs(OPEN) do call('ZCARD', prefix .. 'label:' .. label) end

-- A command's first letter is its type's.
local READS = { H = 'HKEYS', S = 'SMEMBERS', Z = 'ZCARD' }
for _, failed in ipairs(cjson.decode(ARGV[2])) do
  call(READS[string.sub(failed[1], 1, 1)] or 'EXISTS', failed[2])
end
