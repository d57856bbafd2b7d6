-- The prelude comes before every script: this file, then files, messages, sessions, state, repairs.
--
-- KEYS[1]  "{namespace}:counters". Every other key is derived from it, and so is in its slot
-- KEYS[2]  "{namespace}:absent", which never exists. While a cluster moves the slot, it refuses a
--          script that names a missing key; otherwise it would stop the script halfway
-- KEYS[3]  only if the arguments were too large for one request: where they are; see staging.py
-- ARGV[1]  the store's settings, as JSON; each script lists the arguments that follow
--
-- counters  hash: tokens, file_bytes, writes, lost_at, packed_until, older_seen_at, the clock as
--           it stood at host_clock, and restoring, until a restore has finished
--
-- Times are whole microseconds on the store's clock, and durations are seconds. Bytes that came
-- inside JSON are base64, and are stored and returned as such. packing.py has the exceptions.
--
-- A full or read-only Redis refuses a script only at its first write, so a script checks everything
-- before it writes. An ACL or a key of the wrong type can stop it anywhere, and nothing is rolled
-- back, so it writes in such an order that whatever was cut short can be done again.

local counters = KEYS[1]
local prefix = string.sub(counters, 1, -#'counters' - 1)
local settings = cjson.decode(ARGV[1])

-- By the kind of key: what puts one of the wrong type right, once it has been deleted.
local repairs = {}

-- errors.py reads these errors, which name what Redis's own do not.
local function after_refusal(problem, command, key, ...)
  if string.find(problem, 'WRONGTYPE') then
    local kind, name = string.match(string.sub(key, #prefix + 1), '^([^:]*):(.*)$')
    if not repairs[kind or ''] then error('<' .. command .. ' cannot use ' .. key .. '>', 0) end
    redis.log(redis.LOG_WARNING, 'Turnkeeper replaces a key of the wrong type: ' .. key)
    redis.call('DEL', key)
    repairs[kind](name)
  elseif string.find(problem, 'permissions') or string.find(problem, 'user executing') then
    error('<' .. command .. ' is denied>', 0)
  end
  return redis.call(command, key, ...)
end

local try, type = redis.pcall, type

local function call(...)
  local reply = try(...)
  if type(reply) == 'table' and reply.err then return after_refusal(reply.err, ...) end
  return reply
end

local ARGV = ARGV
if KEYS[3] then
  local pieces, ends = call('LRANGE', KEYS[3], 0, -1), cjson.decode(ARGV[2])
  call('DEL', KEYS[3])
  if #pieces ~= ends[#ends] then error('<pieces are missing>', 0) end
  ARGV = { ARGV[1] }
  for i, last in ipairs(ends) do
    ARGV[i + 1] = table.concat(pieces, '', (ends[i - 1] or 0) + 1, last)
  end
end

local time = call('TIME')
local host_clock = time[1] * 1e6 + time[2]
local noted = call('HMGET', counters, 'clock', 'host_clock', 'writes', 'lost_at', 'restoring')
local restoring = noted[5]
if restoring and not settings.restores then error('<a restore is unfinished>', 0) end
local since_noted = host_clock - (noted[2] or 0)
local writes_so_far, lost_at = tonumber(noted[3]) or 0, tonumber(noted[4]) or false

-- The host's time, unless that has been set back, or a failover has led to a host that is behind.
-- A long gap between notes may be the host's clock being put right, so only ten seconds count.
local passed = math.floor(math.min(math.max(since_noted, 0), 10e6) * settings.clock_pace)
local now = math.max(host_clock, (noted[1] or 0) + passed)

local function note_clock()
  call('HSET', counters, 'clock', now, 'host_clock', host_clock)
end

-- The time, a little later at each call, so that sorting by it keeps the order.
local function tick()
  now = now + 1
  return now
end

local function after(seconds)
  return now + math.floor(seconds * 1e6)
end

-- Lua's own conversion rounds to 14 digits.
local function digits(number)
  return string.format('%.0f', number)
end

-- JSON's null is true in Lua.
local function given(value)
  return value ~= cjson.null
end

local function has_passed(moment)
  return moment and tonumber(moment) <= now
end

-- The first `most` members of a sorted set whose time has come.
local function ripe(key, most)
  return call('ZRANGEBYSCORE', key, '-inf', now, 'LIMIT', 0, most)
end

-- `unpack` fails at about 8,000 values. Returns the last reply.
local function call_with_all(command, key, values)
  local reply
  for first = 1, #values, 1000 do
    reply = call(command, key, unpack(values, first, math.min(first + 999, #values)))
  end
  return reply
end

-- A full Redis lets a script go on once it has written anything, even a deletion. This is a write
-- that it refuses, for scripts that add data to begin with.
--
-- It also serves WAIT, which covers only what came before a connection's own last write: a repeat
-- that wrote nothing would not wait for the original.
local function require_memory(writes)
  writes_so_far = call('HINCRBY', counters, 'writes', writes)
end

local woken = false

local function wake_replicas()
  if not woken then
    woken = true
    -- An ACL may deny the channel, and a hint is not worth half a script.
    try('PUBLISH', prefix .. 'wake', '')
  end
end
