-- Give out the next closed messages to pack. Each is given out once, so a crash leaves a few whole.
--
-- ARGV[2]  JSON: how many, their most bytes in all, and the seconds of `rested` and `alone`
-- Returns  {a list of {key, expires_at, body, entries}, whether more are waiting}

local wanted = cjson.decode(ARGV[2])
local cursor, older_seen_at = unpack(call('HMGET', counters, 'packed_until', 'older_seen_at'))

call('ZREM', KEYS[2], '') -- A deletion, after which a full Redis allows the rest.
for _, replica in ipairs(call('ZRANGE', leases.key, 0, -1)) do
  if not call('ZSCORE', prefix .. 'calls:' .. replica, 'packs') then
    older_seen_at = now
    call('HSET', counters, 'older_seen_at', digits(now))
  end
end
if older_seen_at and not has_passed(older_seen_at + wanted.alone * 1e6) then return { {}, false } end

-- With a shorter retention than before, new ones expire ahead of the cursor.
local horizon = after(settings.retention - wanted.rested)
local from = math.min(tonumber(cursor) or 0, horizon)
local closed = call('ZRANGEBYSCORE', messages.closed, '(' .. digits(from), digits(horizon),
  'WITHSCORES', 'LIMIT', 0, wanted.count)

local found, room, has_more = {}, wanted.bytes, #closed == 2 * wanted.count
for i = 1, #closed, 2 do
  local key = closed[i]
  local body, expires_at, pieces =
    unpack(call('HMGET', messages.key(key), 'body', 'expires_at', 'pieces'))
  if body and expires_at and not pieces then
    local entries, size = call('LRANGE', prefix .. 'timeline:' .. key, 0, -1), #body
    for _, entry in ipairs(entries) do size = size + #entry end
    if size <= wanted.bytes then found[#found + 1] = { key, expires_at, body, entries } end
    room = room - size
  end
  from = closed[i + 1]
  if room <= 0 then
    has_more = true
    break
  end
end
if digits(from) ~= (cursor or '0') then call('HSET', counters, 'packed_until', digits(from)) end
return { found, has_more }
